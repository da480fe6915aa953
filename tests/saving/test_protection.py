"""A run or a save replaces only what one wrote before."""

import os
import shutil
import stat

import pytest
from builders import PAIRS, SHORT, contents, fail, hf_dual, new_pair, same_weights, succeed, write_aligned

from hf_dual import DualModel
from hf_dual.storage.names import CONVERSIONS_FOLDER

pytestmark = pytest.mark.slow

QUICK = ["--max_steps", 1, "--num_beams", 1]


@pytest.fixture
def tuning(corpus, pair_folder):
    return ["dsl", *corpus, *QUICK, "--init_from", pair_folder]


@pytest.mark.parametrize("overwrite", [[], ["--overwrite_output_dir"]])
@pytest.mark.parametrize(
    "name",
    ["README.md", "config.json", "results.json", "en-de/train.en", "lm-de/model.safetensors", "_checkpoints/dsl/a"],
)
def test_a_file_that_no_run_wrote_stops_the_run_before_it_trains(name, overwrite, tuning, tmp_path):
    (path := tmp_path / "out" / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text("{}")
    assert f"{path} is not from a run" in fail(*tuning, *overwrite)
    assert contents(tmp_path / "out") == {path: b"{}"}


def test_overwriting_keeps_what_was_added_to_a_pair_and_refuses_an_edited_card(tuning, tmp_path):
    out = tmp_path / "out"
    succeed(*tuning, "--control")
    inside = write_aligned(out / "en-de/train", PAIRS[:40])
    (out / "_stages/control/notes.txt").write_text("Mine.")
    (out / "report-figures/mine.png").write_text("Mine.")
    added = {path: content for path, content in contents(out).items() if path.stem in ("train", "notes", "mine")}
    succeed(*tuning, "--train", inside, "--overwrite_output_dir")
    assert len(added) == 4 and added.items() <= contents(out).items() and not list(out.rglob("*.orig"))

    with open(out / "README.md", "a") as card:
        card.write("My own section.\n")
    assert "README.md has been edited" in fail(*tuning, "--overwrite_output_dir")


def test_a_run_never_replaces_its_inputs(tuning, corpus, tmp_path):
    out = tmp_path / "out"
    succeed(*tuning, "--control")
    text, before = write_aligned(out / "_checkpoints/val", SHORT), contents(out)
    for flags in (
        ["--init_from", out / "_stages/control"],
        ["--init_from", out / "_checkpoints/dsl/checkpoint-1"],
        ["--init_from", out, "--warm_start_steps", 1],
        ["--forward_model", out / "en-de", "--backward_model", out / "de-en", "--warm_start_steps", 1],
        ["--test", f"{text}.en::{text}.de"],
    ):
        assert "is an input of this run" in fail("dsl", *corpus, *QUICK, *flags, "--overwrite_output_dir")
    assert contents(out) == before


def test_saving_a_pair_loses_no_file(tmp_path, caplog):
    (tmp_path / "en-de").mkdir()
    for name in ("README.md", "README.md.orig", "en-de/train.json", "en-de/config.json"):
        (tmp_path / name).write_text(name)
    for seed in (0, 1):
        new_pair(seed=seed).save_pretrained(tmp_path)
    assert same_weights(DualModel.from_pretrained(tmp_path), new_pair(seed=1))
    kept = {path.relative_to(tmp_path).as_posix(): text for path, text in contents(tmp_path).items() if len(text) < 20}
    assert kept == {
        "README.md.orig": b"README.md.orig",
        "README.md.orig1": b"README.md",
        "en-de/train.json": b"en-de/train.json",
        "en-de/config.json.orig": b"en-de/config.json",
    }
    assert "that file is now README.md.orig1" in caplog.text


@pytest.mark.parametrize("umask", [0o022, 0o002, 0o077])
def test_every_file_follows_the_umask(umask, tuning, tmp_path):
    before = os.umask(umask)
    try:
        succeed(*tuning)
    finally:
        os.umask(before)
    assert {stat.S_IMODE(path.stat().st_mode) for path in contents(tmp_path / "out")} == {0o666 & ~umask}


@pytest.fixture
def swapped(tmp_path):
    return write_aligned(tmp_path / "swapped", [(y, x) for x, y in PAIRS[:6]])


def test_tuning_on_swapped_sides_changes_nothing(pair_folder, swapped, tmp_path):
    folder = shutil.copytree(pair_folder, tmp_path / "pair", ignore=shutil.ignore_patterns(CONVERSIONS_FOLDER))
    before = contents(folder)
    assert "look swapped" in fail("tune", folder, "--data", swapped)
    shutil.rmtree(folder / CONVERSIONS_FOLDER)  # the cache that opening a model fills
    assert contents(folder) == before


@pytest.mark.parametrize("command", ["evaluate", "score"])
def test_swapped_sides_are_refused_and_others_not(command, pair_folder, swapped, data, tmp_path):
    new_pair().save_pretrained(untrained := tmp_path / "untrained")
    for folder, pairs, warns in [(pair_folder, swapped, True), (pair_folder, data, False), (untrained, swapped, False)]:
        status, _, notes = hf_dual(command, folder, "--data", pairs, *["--num_beams", 1] * (command == "evaluate"))
        assert status == ("look swapped" in notes) == warns


@pytest.mark.parametrize("flag", ["--train", "--validation", "--test"])
def test_a_recipe_refuses_a_swapped_corpus_before_it_trains(flag, swapped, pair_folder, tmp_path):
    text = {name: write_aligned(tmp_path / name[2:], PAIRS[n : n + 9]) for name, n in (("--train", 10), ("--test", 20))}
    flags = [word for entry in (text | {flag: swapped}).items() for word in entry]
    message = fail("dsl", *flags, *QUICK, "--init_from", pair_folder, "--output_dir", tmp_path / "out")
    assert "look swapped" in message and (swapped if flag == "--train" else flag[2:]) in message
    assert not list(tmp_path.glob("out/*/*"))


def test_monolingual_text_in_the_other_language_gets_a_warning(corpus, data, pair_folder):
    flags = ["--init_from", pair_folder, "--retrain_lms", "--lm_steps", 30, "--max_steps", 0, "--num_beams", 1]
    succeed("dsl", *corpus, *flags, "--output_dir", warm := corpus[-1].with_name("warm"))
    mono = ["--source_mono", f"{data}.de", "--target_mono", f"{data}.de"]
    _, _, notes = hf_dual("semi", *corpus, *mono, *QUICK, "--init_from", warm)
    assert "monolingual en text to be de" in notes and "monolingual de text" not in notes
