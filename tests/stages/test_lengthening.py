"""A finished run that is given more steps or more time."""

import json
import shutil
import signal

import pytest
import yaml
from builders import ENGLISH, PAIRS, SHORT, contents, fail, hf_dual, same_pairs, succeed, write_aligned
from children import command, in_children, signal_at, succeed_in_children

from hf_dual.stages import time_limit
from hf_dual.stages.timing import Speed

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("small_models")]

FLAGS = ["--lm_steps", 0, "--warm_start_steps", 2, "--num_beams", 1, "--vocab_size", 600, "--phrase_table", "false"]
FLAGS += ["--max_tokens_per_batch", 120, "--use_cpu", "--load_best_model_at_end", "false", "--logging_steps", 1]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    train, validation = write_aligned(folder / "train", PAIRS[:40]), write_aligned(folder / "val", SHORT[:2])
    argv = ["dsl", "--train", train, "--validation", validation, *FLAGS, "--control"]
    succeed_in_children(command, *argv, "--budget", 0.01, "--output_dir", folder / "out")
    return argv, folder / "out"


@pytest.fixture
def run(finished, tmp_path):
    return [*finished[0], "--output_dir", shutil.copytree(finished[1], tmp_path / "out")]


def steps(folder):
    return {stage["name"]: stage["max_steps"] for stage in yaml.safe_load((folder / "plan.yaml").read_text())["stages"]}


def rates(folder, stage):
    logs = json.loads((folder / "_checkpoints" / stage / "result/logs.json").read_text())
    return [row["learning_rate"] for row in logs if "learning_rate" in row]


def test_more_steps_go_on_from_the_last_checkpoint_also_after_a_kill(run, finished, tmp_path):
    out, before = tmp_path / "out", steps(finished[1])["dual"]
    longer = [*run, "--max_steps", 3 * before]
    status, _, notes = hf_dual(*longer)
    assert status == 0 and f"Resuming from {out}/_checkpoints/dsl/checkpoint-{before}" in notes
    assert steps(out) == steps(finished[1]) | {"control": 3 * before, "dual": 3 * before}
    for stage in ("control", "dsl"):
        old, new = rates(finished[1], stage), rates(out, stage)
        assert new[:before] == old and len(new) == 3 * before and new[-1] < new[before + 1] == max(old)
    assert not any(same_pairs(out / name, finished[1] / name) for name in (".", "_stages/control"))
    assert "finished already" in hf_dual(*longer)[2]

    longer += ["--output_dir", broken := shutil.copytree(finished[1], tmp_path / "broken")]
    assert in_children(signal_at, f"dsl {before + 2}", signal.SIGKILL, *longer)[0] == [-signal.SIGKILL]
    assert same_pairs(broken, finished[1])
    succeed(*longer)
    assert same_pairs(broken, out)


def test_a_larger_budget_or_more_time_lengthens_it_in_proportion(run, finished, tmp_path, monkeypatch):
    succeed(*run, "--budget", 0.02)
    doubled = steps(tmp_path / "out")["dual"]
    assert doubled == 2 * steps(finished[1])["dual"]
    # A step of the method and one of its control then take a minute together.
    monkeypatch.setattr(time_limit, "measure_speed", lambda *given: Speed(30 / 120 / 1.25, 1e-9))
    assert "no time to train" in fail(*run, "--time", f"{doubled}m")
    succeed(*run, "--time", f"{doubled + 4}m")
    assert steps(tmp_path / "out")["dual"] == doubled + 3  # the warm start has had the other minute
    succeed(*run, "--time", f"{doubled + 6}m")
    assert steps(tmp_path / "out")["dual"] == doubled + 5


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--budget 0.005", "--budget was 0.01"),
        ("--budget 0.02 --seed 1", "--seed was 42"),
        ("--max_steps 1", "a longer"),
    ],
)
def test_anything_else_is_refused(flags, message, run, tmp_path):
    before = contents(tmp_path / "out")
    assert message in fail(*run, *flags.split()) and contents(tmp_path / "out") == before


def test_without_its_checkpoints_it_stays_finished(run, tmp_path):
    shutil.rmtree(tmp_path / "out/_checkpoints")
    assert "--init_from" in fail(*run, "--budget", 0.02)
    assert "finished already" in hf_dual(*run, "--budget", 0.01)[2]


def test_with_monolingual_text_it_is_the_round_trip_that_goes_on(corpus, write, tmp_path):
    flags = ["dsl", *corpus, *FLAGS, "--source_mono", write("mono.en", "\n".join(ENGLISH[200:220])), "--max_steps", 2]
    succeed(*flags, "--round_trip_steps", 2)
    assert "--max_steps was 2" in fail(*flags, "--round_trip_steps", 4, "--max_steps", 3)
    assert "hints has finished already" in hf_dual(*flags, "--round_trip_steps", 4)[2]
    assert len(rates(tmp_path / "out", "round-trip")) == 4
