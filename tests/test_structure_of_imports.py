import ast
from collections import defaultdict
from graphlib import TopologicalSorter

from builders import ROOT


def test_no_folders_import_each_other_directly_or_round_a_circle():
    """Imports inside functions and for type checking count too."""
    package, imported = ROOT / "hf_dual", defaultdict(set)
    parts = {path.stem for path in package.iterdir()} - {"__init__"}
    for path in set(package.rglob("*.py")) - {package / "__init__.py"}:
        own = path.relative_to(package).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".").split(".") for alias in node.names]
                imported[own] |= {name[1] for name in names if name[0] == "hf_dual" and name[1:]} & parts - {own}
    order = list(TopologicalSorter(imported).static_order())  # which raises at a circle, and names it
    assert order.index("data") < order.index("models") < order.index("training") < order.index("cli")
