"""An export is a pair that gives the same results, without torch and transformers."""

import json
import re
import shlex
import shutil
import tomllib
from importlib.metadata import packages_distributions, requires

import pytest
from builders import ENGLISH, PAIRS, ROOT, fail, python, size, succeed, write_aligned

from hf_dual import DualModel, InputError, translate_document
from hf_dual.dual_model.ctranslate2_export import PACKAGES, SERVER_PACKAGES
from hf_dual.engines.choice import EngineOptions
from hf_dual.engines.conversion import best_engine
from hf_dual.engines.exported import ExportedModel
from hf_dual.training.augmentations import learn_lexicons

LINES = "\n".join([*ENGLISH[:12], f"<b>{ENGLISH[12]}</b> {ENGLISH[13]}", "See https://a.example/x now.", PAIRS[0][1]])


@pytest.fixture(scope="module")
def folders(pair_folder, tmp_path_factory):
    """A pair that uses its lexicons and its language models, and its export."""
    folder, pair = tmp_path_factory.mktemp("export"), DualModel.from_pretrained(pair_folder)
    learn_lexicons(pair, PAIRS)
    pair.config.inference_weights["en-de"] |= {"lm_weight": 0.1, "length_bonus": 0.05, "hints": 1.0}
    pair.save_pretrained(folder / "pair")
    succeed("export", folder / "pair", "--ctranslate2", "--output_dir", folder / "export")
    return folder / "pair", folder / "export"


def parsed(output):
    """With the scores rounded, since the two libraries round differently."""
    return [json.loads(line, parse_float=lambda text: pytest.approx(float(text), abs=0.02)) for line in output]


def test_it_translates_ranks_and_checks_as_its_pair_does(folders, write, tmp_path):
    glossary = ["--glossary", write("g.tsv", "en\tde\ndog\tKöter\n")]
    ours, theirs = (succeed("translate", one, "--to", "de", *glossary, stdin=LINES) for one in folders)
    assert ours == theirs and "<b>" in ours and "Köter" in ours
    data = write_aligned(tmp_path / "data", PAIRS[:9])
    for command, *flags in (["translate", "--n_best", 3], ["check", "--data", data]):
        ours, theirs = (succeed(command, one, "--to", "de", *flags, stdin=LINES).splitlines() for one in folders)
        assert list(map(json.loads, ours)) == parsed(theirs)


def test_its_commands_import_only_the_packages_that_its_readme_names(folders, write, tmp_path):
    export = shutil.copytree(folders[1], tmp_path / "export", ignore=shutil.ignore_patterns("en-de", "de-en"))
    data, glossary = write_aligned(tmp_path / "data", PAIRS[:9]), write("g.csv", "en,de\ndog,Köter\n")
    commands = [["check", export, "--to", "de", "--data", data, "--html", tmp_path / "check.html"]]
    for name in ("a.md", "a.txt"):
        files = ["--input", write(name, LINES), "--output", tmp_path / f"out-{name}", "--glossary", glossary]
        commands.append(["translate", export, "--to", "de", *files, "--memory", data])
    code = f"""
import json, sys
from hf_dual import cli
for words in {[list(map(str, words)) for words in commands]}:
    cli.main(words)
import hf_dual.cli.serve
print(json.dumps([[name, getattr(module, "__file__", None) or ""] for name, module in sys.modules.items()]))
"""
    modules = json.loads(python("-c", code).splitlines()[-1])
    assert not {"torch", "transformers", "datasets", "pyarrow"} & {name for name, _ in modules}
    assert PACKAGES in (export / "README.md").read_text() and (tmp_path / "out-a.md").exists()

    def normal(name):
        return re.match(r"[\w.-]+", name)[0].lower().replace("_", "-").replace(".", "-")

    owners = {module: {*map(normal, names)} for module, names in packages_distributions().items()}
    installed, named = set().union(*owners.values()), [*map(normal, shlex.split(f"{PACKAGES} {SERVER_PACKAGES}"))]
    for package in named:
        needs = (normal(one) for one in requires(package) or () if "extra ==" not in one)
        named += [one for one in needs if one in installed and one not in named]
    optional = {"hf-dual", "setuptools", "lxml", "html5lib", "charset-normalizer", "six", "webencodings"}  # bs4's
    used = [owners[name] for name, path in modules if name in owners and "site-packages" in path]
    assert [names for names in used if names.isdisjoint({*named, *optional})] == []


def test_its_readme_has_the_projects_upper_bounds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needs = project["dependencies"] + [one for own in project["optional-dependencies"].values() for one in own]
    assert set(shlex.split(f"{PACKAGES} {SERVER_PACKAGES}")) <= {re.sub(r">=[\d.]+,?", "", one) for one in needs}


def test_int8_is_smaller_and_scores_nearly_alike(folders, tmp_path):
    succeed("export", folders[0], "--ctranslate2", "--quantization", "int8", "--output_dir", tmp_path)
    assert (tmp_path / "ct2-en-de/model.bin").stat().st_size < 0.7 * (folders[1] / "ct2-en-de/model.bin").stat().st_size
    assert size(tmp_path / "ct2-lm-de") < size(folders[1] / "ct2-lm-de")
    exact, rounded = (ExportedModel(folder).xy.score(PAIRS[:40]) for folder in (folders[1], tmp_path))
    assert rounded != exact and rounded == pytest.approx(exact, abs=1)  # an overflow costs three nats
    assert "goes with" in fail("export", folders[0], "--quantization", "int8", "--output_dir", tmp_path / "other")


@pytest.mark.slow
@pytest.mark.parametrize("family", ["opus", "m2m100", "nllb", "mbart", "mbart50", "t5", "llm", "plain-llm"])
def test_a_pretrained_family_reads_scores_and_searches_alike(family, published, tmp_path):
    pair = DualModel.from_model(published(family), source_lang="en", target_lang="de")
    if family == "opus":  # as in a trained model; an export never writes that token
        pair.forward_model.final_logits_bias[0, pair.xy.pad] = -30
    pair.save_pretrained(tmp_path / "pair")
    succeed("export", tmp_path / "pair", "--ctranslate2", "--output_dir", tmp_path / "export")
    exported, rows = ExportedModel(tmp_path / "export"), sorted(PAIRS, key=lambda row: len(row[0]))[:3]
    for ours, theirs in zip(pair.directions, exported.directions, strict=True):
        assert theirs.encode(rows) == ours.encode(rows)
        assert theirs.score(rows) == pytest.approx(ours.score(rows), abs=0.02)
        ours.max_new_tokens = theirs.max_new_tokens = 6
        sources = ours.encode_sources([x for x, _ in rows])
        engines = best_engine(ours, EngineOptions()), theirs.engine
        found = [[beam[0].ids for beam in engine.search(sources, 1)] for engine in engines]
        assert found[0] == found[1]
    assert succeed("translate", tmp_path / "export", "--to", "de", "--num_beams", 2, stdin="Dogs run.").strip()


def test_a_document_is_translated_from_python(folders, write, tmp_path):
    for number, folder in enumerate(folders):
        translate_document(folder, write("a.md", f"# {ENGLISH[0]}\n"), tmp_path / f"{number}.md", "de")
    assert (tmp_path / "0.md").read_text() == (tmp_path / "1.md").read_text() != f"# {ENGLISH[0]}\n"


def test_mistakes_are_named_and_nothing_is_lost(folders, write, tmp_path):
    pair, export = folders[0], shutil.copytree(folders[1], tmp_path / "export")
    with pytest.raises(InputError, match="is an export"):
        DualModel.from_pretrained(export)
    assert "Leave out --engine" in fail("translate", export, "--to", "de", "--engine", "transformers")
    assert "not on mps" in fail("translate", export, "--to", "de", "--device", "mps")
    assert "a part of the model" in fail("translate", export, "--to", "de", "--output", export / "lexicon.json")
    readme = write("README.md", "mine")
    assert "exists already" in fail("export", pair, "--ctranslate2", "--output_dir", tmp_path)
    assert readme.read_text() == "mine"
    (export / "ct2-de-en/model.bin").write_bytes(b"\6\0\0\0")
    assert "ct2-de-en" in fail("translate", export, "--to", "de")
