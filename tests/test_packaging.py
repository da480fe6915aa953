import tomllib

from builders import ROOT


def test_the_wheel_holds_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {".".join(path.parent.relative_to(ROOT).parts) for path in ROOT.glob("hf_dual/**/*.py")}
    assert set(listed) == found | {"hf_dual.recipes"}
