import json
import shutil

import pytest
import torch
from builders import PAIRS, fail, hf_dual, new_pair, same_weights, succeed, write_aligned
from children import shrink_models

from hf_dual import DualModel, stages
from hf_dual.plan import presets

pytestmark = pytest.mark.slow

QUICK = ["--lm_steps", "2", "--warm_start_steps", "3", "--max_steps", "3", "--num_beams", "2", "--vocab_size", "600"]
FINE_TUNE = ["--max_steps", "3", "--num_beams", "2"]


def load(folder):
    return DualModel.from_pretrained(folder)


def test_the_recipe_end_to_end(arch, corpus, data, tmp_path):
    status, table, notes = hf_dual("dsl", *corpus, *QUICK, "--arch", arch, "--paper_form", "--control", "--test", data)
    assert status == 0, notes
    assert [line.split("|")[1].strip() for line in table.splitlines()[2:5]] == ["warm start", "control", "DSL"]
    assert "tok:13a" in table and "20 test pairs" in table and "generated" not in table
    assert "Training warm_start" in notes and "step 1 of" in notes and "step " not in table
    out = tmp_path / "out"
    final, warm, control = load(out), load(out / "_stages/warm_start"), load(out / "_stages/control")
    assert not (same_weights(final, warm) or same_weights(final, control) or same_weights(warm, control))
    assert same_weights(final.target_lm, warm.target_lm)
    assert table.strip() in (out / "README.md").read_text(encoding="utf-8")
    reported = [system["scores"] for system in json.loads((out / "results.json").read_text())["systems"]]
    again = json.loads(
        succeed("evaluate", out / "_stages/warm_start", out / "_stages/control", out, "--data", data, "--json")
    )
    assert [system["scores"] for system in again["systems"]] == reported


def test_the_control_differs_from_dsl_by_lambda_alone(corpus, tmp_path):
    succeed(
        "dsl",
        *corpus,
        *QUICK,
        "--paper_form",
        "--control",
        "--lambda_xy",
        "0",
        "--lambda_yx",
        "0.05",
        "--max_tokens_per_batch",
        "200",
    )
    final, control = load(tmp_path / "out"), load(tmp_path / "out/_stages/control")
    assert same_weights(final.xy, control.xy) and not same_weights(final.yx, control.yx)


def test_a_pair_that_is_given_a_dropout_trains_like_one_that_was_built_with_it(arch, corpus, tmp_path):
    def after(name, built_with, *flags):
        new_pair(arch, dropout=built_with).save_pretrained(start := tmp_path / f"{name}-start")
        argv = [*corpus, *FINE_TUNE, "--init_from", start, *flags, "--output_dir", tmp_path / name]
        run = stages.start([*map(str, argv)])
        stages.train_dual(run, stages.initial_pair(run), "dsl").save_pretrained(tmp_path / f"{name}-end")
        return load(tmp_path / f"{name}-end")

    given, built, other = after("given", 0.1, "--dropout", 0.3), after("built", 0.3), after("other", 0.1)
    assert same_weights(given, built) and not same_weights(given, other)
    config = given.backward_model.config
    assert (config.decoder if arch == "gru" else config).dropout == 0.3


@pytest.mark.parametrize("steps", [0, 1])
def test_the_table_says_that_dsl_had_more_steps_only_if_it_had(corpus, pair_folder, steps):
    table = succeed(
        "dsl", *corpus, "--init_from", pair_folder, "--max_steps", steps, "--num_beams", "1", "--paper_form"
    )
    assert ("DSL had more steps" in table, "DSL has the weights of the warm start" in table) == (steps > 0, steps == 0)


def test_without_data_it_runs_on_generated_text_and_says_so(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shrink_models(monkeypatch.setitem)
    flags = ["--lm_steps", 1, "--warm_start_steps", 40, "--max_steps", 1, "--num_beams", 1, "--eval_strategy", "no"]
    assert "generated text" in succeed("dsl", *flags)
    assert "generated text" in (tmp_path / "runs/en-de/README.md").read_text(encoding="utf-8")


def test_a_finished_pair_is_overwritten_only_when_asked(corpus, pair_folder, trained, tmp_path):
    out = shutil.copytree(pair_folder, tmp_path / "out")
    (out / "notes.txt").write_text("mine")
    assert "--overwrite_output_dir" in fail("dsl", *corpus, *QUICK)
    assert "--overwrite_output_dir" in fail("dsl", *corpus, *FINE_TUNE, "--init_from", out)
    assert same_weights(load(out), trained)
    succeed("dsl", *corpus, *FINE_TUNE, "--init_from", out, "--overwrite_output_dir")
    assert not same_weights(load(out), trained) and same_weights(load(out / "_stages/warm_start"), trained)
    assert (out / "notes.txt").read_text() == "mine"


def test_a_non_finite_loss_ends_the_recipe_with_its_cause_and_keeps_the_warm_start(corpus, tmp_path):
    message = fail("dsl", *corpus, *QUICK, "--learning_rate", "1e30")
    assert "phrases + hints stopped after" in message and "is nan" in message
    assert not (tmp_path / "out/config.json").exists()
    assert load(tmp_path / "out/_stages/warm_start").lms


def test_named_models_are_used_and_a_missing_lm_is_trained(corpus, pair_folder, trained, tmp_path):
    models = ["--forward_model", pair_folder / "en-de", "--backward_model", pair_folder / "de-en"]
    succeed("dsl", *corpus, *FINE_TUNE, *models, "--target_lm", pair_folder / "lm-de", "--lm_steps", "2")
    warm = load(tmp_path / "out/_stages/warm_start")
    assert same_weights(warm, trained) and same_weights(warm.target_lm, trained.target_lm)
    assert warm.source_lm.config.n_embd == presets.PRESETS["tiny"].lm.width


def test_a_config_file_sets_flags_and_the_command_line_wins(tmp_path):
    train = write_aligned(tmp_path / "train", PAIRS[:50], ("en", "no"))
    config = tmp_path / "run.yaml"
    config.write_text(f"train: {train}\ntarget_lang: no\nlearning_rate: 1e-4\ncontrol: true\nseed: 3\n")
    run = stages.start(["--config", str(config), "--seed", "4", "--output_dir", str(tmp_path / "out")])
    assert (run.languages, run.stages.control) == (("en", "no"), True)
    assert (run.arguments.learning_rate, run.arguments.seed) == (1e-4, 4)
    config.write_text("lamda_xy: 1\n")
    assert "run.yaml" in (message := fail("dsl", "--config", config)) and "lamda_xy" in message


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--lambda_xy", "-1"], "lambda_xy"),
        (["--arch", "lstm"], "lstm"),
        (["--forward_model", "a"], "--backward_model"),
        (["--init_from", "a", "--arch", "gru"], "--arch"),
        (["--target_lang", "en"], "both 'en'"),
        (["--target_lang", "../x"], "not a language code"),
        (["--warm_start_steps", "-2"], "--warm_start_steps"),
        (["--max_words", "1"], "more than 1 words"),
        (["--source_tag", "eng_Latn"], "--forward_model"),
        (["--resume_from_checkpoint", "x"], "goes on by itself"),
    ],
)
def test_wrong_flags_stop_the_run_before_anything_is_written(corpus, flags, message, tmp_path):
    assert message in fail("dsl", *corpus, *flags)
    assert not (tmp_path / "out").exists()


def test_a_run_says_at_its_start_how_many_steps_it_will_take(corpus, data):
    mono = ["--source_mono", f"{data}.en", "--round_trip", "--round_trip_steps", 1]
    status, _, notes = hf_dual("dsl", *corpus, *QUICK, *mono, "--control")
    assert status == 0 and notes.index("Expect 15 steps of training in about ") < notes.index("Training lm-en")


def test_the_forecast_changes_neither_the_pair_nor_the_random_numbers(corpus):
    run = stages.start([*map(str, corpus)])
    pair, untouched, state = stages.initial_pair(run).eval(), stages.initial_pair(run), torch.get_rng_state()
    stages.forecast(run, pair)
    assert torch.get_rng_state().equal(state) and same_weights(pair, untouched)
    assert not pair.training and all(weight.grad is None for weight in pair.parameters())


def test_a_stage_that_has_stalled_stops_early_and_says_so(corpus, pair_folder):
    flags = [*corpus, "--init_from", pair_folder, "--max_steps", 16, "--early_stopping_patience", 2, "--num_beams", 1]
    assert "needs evaluations" in fail("dsl", *flags, "--eval_strategy", "no")
    assert "The stage plain training stopped early, after 4 of 16 steps." in succeed(
        "dsl", *flags, "--learning_rate", 0
    )
