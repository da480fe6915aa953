"""`dsl --round_trip`: from the pairs to the monolingual text in one run."""

import json
import signal

import pytest
from builders import ENGLISH, GERMAN, SHORT, hf_dual, same_pairs, write_aligned
from children import in_children, shrink_models, signal_at

pytestmark = pytest.mark.slow

QUICK = ["--lm_steps", 1, "--warm_start_steps", 2, "--max_steps", 2, "--num_beams", 2, "--max_tokens_per_batch", 100]


@pytest.fixture
def flags(corpus, tmp_path, monkeypatch):
    shrink_models(monkeypatch.setitem)
    mono = write_aligned(tmp_path / "mono", list(zip(ENGLISH[200:225], GERMAN[300:325], strict=True)))
    return ["dsl", *corpus, *QUICK, "--source_mono", f"{mono}.en", "--target_mono", f"{mono}.de"]


def test_one_folder_and_one_report_with_a_control_of_equal_steps(flags, tmp_path):
    flags += ["--round_trip", "--round_trip_steps", 5, "--control", "--save_steps", 2]
    flags += ["--load_best_model_at_end", "false"]
    status, table, notes = hf_dual(*flags, "--output_dir", out := tmp_path / "unbroken")
    assert status == 0
    results = json.loads((out / "results.json").read_text())
    names = ["warm start", "shorter control", "phrases + hints", "control", "round-trip"]
    assert [system["name"] for system in results["systems"]][:5] == names and results["baseline"] == "control"
    assert "en-de: round-trip " in table and not same_pairs(out, out / "_stages/dsl")
    for stage in "control: 2", "phrases + hints: 2", "longer-control: 5", "round-trip: 5":
        assert f"Training {stage} steps" in notes

    in_children(signal_at, "round-trip 3", signal.SIGKILL, *flags)
    assert "round-trip/checkpoint-2." in hf_dual(*flags)[2] and same_pairs(tmp_path / "out", out)


@pytest.mark.parametrize("off", [[], ["--round_trip", "false"]])
def test_the_text_is_used_unless_that_is_turned_off(off, flags):
    status, table, _ = hf_dual(*flags, *off, "--budget", 0.1)
    assert status == 0 and ("round-trip" in table) != bool(off)


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["dsl", "--round_trip"], "Give monolingual text"),
        (["dsl", "--round_trip_steps", 3, "--round_trip", "false"], "goes with --round_trip"),
        (["semi", "--round_trip"], "is a flag of dsl"),
    ],
)
def test_mistakes_stop_the_run_before_it_trains(argv, message, corpus, tmp_path):
    status, _, notes = hf_dual(*argv, *corpus)
    assert status == 1 and message in notes and not (tmp_path / "out").exists()


def test_one_text_is_used_where_the_other_holds_only_validation_sentences(flags, tmp_path):
    (tmp_path / "mono.en").write_text(SHORT[0][0] + "\n")
    status, table, notes = hf_dual(*flags, "--round_trip_steps", 3)
    assert status == 0 and "round-trip" in table and "--source_mono holds nothing but" in notes
