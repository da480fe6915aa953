"""What the commands write: never over an input, compressed as it is named, and with nothing left after a kill."""

import gzip
import json
import lzma
import os
import shutil
import signal

import pytest
from builders import ENGLISH, GERMAN, PAIRS, contents, fail, succeed, write_aligned
from children import command, in_children

from hf_dual import DualModel
from hf_dual.text.translator import LineTranslator

pytestmark = pytest.mark.slow


@pytest.fixture
def pair(pair_folder, tmp_path):
    return shutil.copytree(pair_folder, tmp_path / "pair", ignore=shutil.ignore_patterns("_*"))


def linked(path, kind):
    if kind == "itself":
        return path.parent / "." / path.name
    (os.symlink if kind == "symbolic" else os.link)(path, link := path.with_name("link"))
    return link


@pytest.mark.parametrize("kind", ["itself", "symbolic", "hard"])
@pytest.mark.parametrize("name", ["translate", "rerank", "check", "check a side"])
def test_an_input_is_never_the_output(name, kind, pair_folder, data, write, tmp_path):
    path = write("in.jsonl", json.dumps({"source": "A", "candidates": ["B"], "en": "A", "de": "B"}))
    flags = ["--input", path, "--output"] if "check" not in name else ["--data", path, "--html"]
    if name == "check a side":
        flags, path = ["--data", data, "--html"], tmp_path / "data.de"
    output, before = linked(path, kind), contents(tmp_path)
    assert "is an input" in fail(name.split()[0], pair_folder, "--to", "de", *flags, output)
    assert contents(tmp_path) == before


def translate_from(path, *argv):
    os.dup2(os.open(path, os.O_RDONLY), 0)
    command(*argv)


def test_nor_is_the_file_behind_standard_input(pair_folder, write):
    path = write("in.en", "A dog.\n")
    codes, (said,) = in_children(translate_from, path, "translate", pair_folder, "--to", "de", "--output", path)
    assert codes == [1] and "is an input" in said and path.read_text() == "A dog.\n"


@pytest.mark.parametrize("name", ["config.json", "README.md", "de-en/model.safetensors", "lm-en/new.txt", "_run.json"])
def test_no_part_of_the_pair_is_written(name, pair, data):
    before = contents(pair)
    assert "a part of the model" in fail("translate", pair, "--to", "de", "--output", pair / name, stdin="A dog.")
    assert "a part of the model" in fail("check", pair, "--to", "de", "--data", data, "--html", pair / name)
    assert contents(pair) == before


def test_a_file_of_ones_own_beside_the_pair_may_be_written_again(pair):
    for text in ("1\n", "2\n"):
        succeed("translate", pair, "--to", "de", "--output", pair / "out.txt", stdin=text)
    assert (pair / "out.txt").read_text() == "2\n"


def test_an_export_into_the_pair_is_refused_without_advice_to_remove_it(pair):
    message = fail("export", pair, "--output_dir", pair)
    assert "a part of the model" in message and "emove" not in message


def test_saved_translations_never_replace_a_system(pair_folder, tmp_path):
    flags = ["--data", write_aligned(tmp_path / "two", PAIRS[:2]), "--to", "de", "--no_dual"]
    (system := tmp_path / f"1-{pair_folder.name}.en-de.txt").write_text("Eins.\nZwei.\n")
    assert "is an input" in fail("evaluate", pair_folder, *flags, "--system", system, "--save_translations", tmp_path)
    assert system.read_text() == "Eins.\nZwei.\n"


@pytest.mark.parametrize(("suffix", "module"), [(".gz", gzip), (".xz", lzma)])
def test_the_output_is_compressed_as_its_name_says(suffix, module, pair_folder, tmp_path):
    plain = succeed("translate", pair_folder, "--to", "de", stdin=ENGLISH[0])
    succeed("translate", pair_folder, "--to", "de", "--output", path := tmp_path / f"out.txt{suffix}", stdin=ENGLISH[0])
    assert module.decompress(path.read_bytes()).decode() == plain


def killed_in(owner, name, number, *argv):
    setattr(owner, name, lambda *args, **kwargs: os.kill(os.getpid(), number))
    command(*argv)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_translation_leaves_nothing(number, pair_folder, write, tmp_path):
    flags = ["--to", "en", "--input", write("in.de", GERMAN[0]), "--output", write("out.en", "Old.\n")]
    before = contents(tmp_path)
    codes, _ = in_children(killed_in, LineTranslator, "translate", number, "translate", pair_folder, *flags)
    assert codes != [0] and contents(tmp_path) == before and len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_save_is_cleared_away_at_the_latest_when_the_pair_is_opened(number, pair, published):
    flags = ["--model", published("t5"), "--output_dir", pair, "--overwrite_output_dir"]
    in_children(killed_in, DualModel, "write_parts", number, "assemble", *flags)
    assert bool(list(pair.glob("_saving-*"))) == (number == signal.SIGKILL)
    (pair / "_saving-before-its-lock").mkdir()
    assert DualModel.from_pretrained(pair).lms and not list(pair.glob("_saving-*"))
