"""`--time`, on a machine whose speed the test decides."""

from dataclasses import replace

import pytest
from builders import fail, hf_dual, same_pairs, succeed

from hf_dual import stages
from hf_dual.plan import presets, scaling
from hf_dual.plan.flags import RecipeSettings
from hf_dual.plan.plan import make_plan
from hf_dual.plan.statistics import TextSize
from hf_dual.stages import pacing, time_limit
from hf_dual.stages.timing import Speed, other_seconds, stage_seconds, step_seconds, training_seconds

pytestmark = pytest.mark.slow
TINY = presets.PRESETS["tiny"]


@pytest.fixture
def machine(small_models, monkeypatch):
    """A trial batch takes so many seconds for a token, and a real step is `slowness` times as long as that suggests."""
    rehearsed = pacing._rehearsed

    def set_speed(seconds, slowness=1):
        def timed(run, model, planned, steps):
            assert rehearsed(run, model, planned, 3) > 0
            return slowness * step_seconds(run.plan, planned, run.inputs.speed)

        monkeypatch.setattr(time_limit, "measure_speed", lambda *given: Speed(seconds, 1e-6))
        monkeypatch.setattr(pacing, "_rehearsed", timed)

    return set_speed


def start(corpus, *flags):
    return stages.start([*map(str, corpus), *flags])


@pytest.mark.parametrize(("text", "seconds"), [("90m", 5400), ("3h", 10_800), ("1h30m", 5400), ("0.5d", 43_200)])
def test_a_time_is_read_in_its_units(text, seconds):
    assert RecipeSettings(time=text).seconds == seconds


@pytest.mark.parametrize("limit", ["5m", "8m", "12m", "3h"])
def test_the_plan_fills_the_time(limit, machine, corpus):
    machine(1e-3)
    run = start(corpus, "--time", limit, "--control")
    needed = training_seconds(run.plan, run.inputs.speed) + other_seconds(run.plan, run.corpora, run.inputs.speed)
    assert 0.9 < needed / RecipeSettings(time=limit).seconds <= 1


@pytest.mark.parametrize("slowness", [0.5, 3.5])
def test_the_steps_follow_the_real_pace_and_the_time_that_is_left(slowness, machine, corpus, tmp_path):
    machine(1e-3, slowness)
    run = start(
        corpus, "--time", "1h", "--control", "--source_mono", corpus[1] + ".en", "--early_stopping_patience", "2"
    )
    run.inputs.started -= 600  # the stages before have taken so long
    stages.pace(run, stages.initial_pair(run))
    seconds = stage_seconds(run.plan, run.inputs.speed)
    needed = slowness * sum(seconds[name] for name in ("control", "dual", "monolingual_control", "monolingual"))
    assert 0.9 < needed / 3000 <= 1
    assert run.state.record.plan == run.plan.entries and (tmp_path / "out/plan.yaml").read_text() == run.plan.as_yaml()


def test_the_time_of_validation_is_taken_from_the_steps(machine, corpus, monkeypatch, tmp_path):
    def steps(interval):
        flags = ["--eval_steps", interval, "--save_steps", interval, "--output_dir", str(tmp_path / interval)]
        run = start(corpus, "--time", "1h", *flags)
        stages.pace(run, stages.initial_pair(run))
        return run.plan.dual.max_steps

    machine(1e-3)
    monkeypatch.setattr(time_limit, "measure_speed", lambda *given: Speed(1e-3, 1e-2))
    assert steps("1") < 0.8 * steps("0.25")


def test_a_wider_model_is_taken_where_the_budget_allows_it(machine, corpus, monkeypatch):
    machine(1e-3)
    monkeypatch.setitem(presets.PRESETS, "tiny", TINY)
    monkeypatch.setattr(scaling, "useful_width", lambda text: 256)
    monkeypatch.setattr(scaling, "_WIDER_FROM", 1e5)
    run = start(corpus, "--time", "1d")
    assert run.plan.model.d_model == 256 and 0.9 < training_seconds(run.plan, run.inputs.speed) / 86_400 <= 1


def test_a_run_keeps_its_plan_on_a_machine_of_another_speed(machine, corpus, tmp_path):
    machine(2e-2, slowness=2)
    flags = ["dsl", *corpus, "--time", "2m", "--num_beams", 1]
    succeed(*flags)
    plan = (tmp_path / "out/plan.yaml").read_text()
    machine(1e-9)
    assert "finished already" in hf_dual(*flags)[2] and (tmp_path / "out/plan.yaml").read_text() == plan
    assert "finished already" in hf_dual("dsl", *corpus, "--config", tmp_path / "out/plan.yaml")[2]
    succeed("dsl", *corpus, "--config", tmp_path / "out/plan.yaml", "--output_dir", tmp_path / "again")
    assert same_pairs(tmp_path / "out", tmp_path / "again")  # so the rehearsal has left no trace
    assert '--time was "2m" and is now "1m"' in fail(*flags, "--time", "1m")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--time 3", "such as 90m"),
        ("--time 0h", "such as 90m"),
        ("--time 3h --budget 2", "Leave out --budget"),
        ("--time 3h --max_steps 2", "Leave out --max_steps"),
        ("--time 0.01s", "too short"),
    ],
)
def test_a_time_that_cannot_be_kept_is_named(flags, message, corpus, tmp_path):
    assert message in fail("dsl", *corpus, *flags.split()) and not (tmp_path / "out").exists()


def test_a_dry_run_begins_in_plain_words_and_a_log_has_no_bars(machine, corpus):
    assert succeed("dsl", *corpus, "--dry_run").splitlines()[1].startswith("# 100 sentence pairs train new marian")
    _, _, notes = hf_dual("dsl", *corpus, "--budget", 0.01, "--num_beams", 1)
    assert "\r" not in notes and "loss_per_token" in notes


def test_a_finished_run_from_existing_models_can_be_given_more_time(machine, corpus, pair_folder):
    machine(1e-3)
    flags = ["--init_from", str(pair_folder), "--num_beams", "1"]
    succeed("dsl", *corpus, *flags, "--max_steps", 2)
    assert start(corpus, *flags, "--time", "5m").plan.dual.max_steps > 2


def test_monolingual_text_that_no_table_reads_takes_no_time(machine, corpus):
    machine(1e-3)
    run = start(corpus, "--time", "1h", "--source_mono", corpus[1] + ".en")

    def seconds(rows):
        statistics = replace(run.statistics, monolingual=(TextSize(rows, 20.0 * rows),))
        plan = make_plan(run.plan.defaults.flags, statistics, run.plan.entries)
        return other_seconds(plan, run.corpora, run.inputs.speed)

    assert seconds(10_000) < seconds(1_000_000) == pytest.approx(seconds(100_000_000))
