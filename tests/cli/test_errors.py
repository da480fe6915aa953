"""Wrong flags and unforeseen errors get one message, and the defaults respect the libraries' own rules."""

import signal
from importlib.util import find_spec

import pytest
import torch
from builders import PAIRS, fail, hf_dual, new_pair, new_trainer, same_weights, succeed, train
from children import in_children, shrink_models, signal_at
from transformers import GenerationMixin

from hf_dual import InputError, stages
from hf_dual.cli import score
from hf_dual.decoding.decoder import translate
from hf_dual.models import base, engine
from hf_dual.models.fast import output_layer
from hf_dual.runtime import processes
from hf_dual.training.validation import metric_names

pytestmark = pytest.mark.slow


def without(package):
    return pytest.mark.skipif(find_spec(package) is not None, reason=f"{package} is installed")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--seed -1", "seed must be between"),
        ("--seed 4294967296", "seed must be between"),
        ("--metric_for_best_model comet", "comet is not measured. Choose one of bleu"),
        pytest.param("--optim adamw_8bit", "bitsandbytes", marks=without("bitsandbytes")),
        ("--adam_beta1 2", "Invalid beta"),
        ("--lr_scheduler_type cosine_with_min_lr", "min_lr.*--lr_scheduler_kwargs"),
        ("--neftune_noise_alpha 5", "no effect"),
    ],
)
def test_a_flag_that_a_stage_would_trip_over_stops_the_run_at_once(flags, message, corpus, tmp_path):
    with pytest.raises(InputError, match=message):
        stages.start([*map(str, corpus), *flags.split()])
    assert fail("dsl", *corpus, *flags.split()).count("\n") == 1 and not (tmp_path / "out").exists()


def test_the_same_flags_work_with_what_they_need(corpus, monkeypatch):
    shrink_models(monkeypatch.setitem)
    flags = ["--lr_scheduler_type", "cosine_with_min_lr", "--lr_scheduler_kwargs", '{"min_lr": 1e-5}']
    flags += ["--metric_for_best_model", "gap_squared", "--greater_is_better", "false"]  # the warm start has no gap
    succeed("dsl", *corpus, *flags, "--lm_steps", 1, "--warm_start_steps", 1, "--max_steps", 1, "--num_beams", 1)


def test_the_metrics_that_are_offered_are_those_measured(trained, tmp_path):
    measured = new_trainer(trained, tmp_path).evaluate(PAIRS[:2])
    assert {name.removeprefix("eval_") for name in measured} - {"epoch"} == metric_names()


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (KeyError("odd\nsecond line"), "error: unexpected KeyError: "),
        (torch.OutOfMemoryError("CUDA out of memory. Tried much."), "error: Out of memory: CUDA out of memory. Lower"),
    ],
)
def test_an_unforeseen_error_gets_one_line_unless_its_traceback_is_asked_for(error, message, monkeypatch):
    def run(arguments):
        raise error

    monkeypatch.setattr(score, "run", run)
    status, _, notes = hf_dual("score", "pair", "--data", "data")
    assert status == 1 and notes.startswith(message) and notes.count("\n") == 1
    monkeypatch.setenv("HF_DUAL_DEBUG", "1")
    with pytest.raises(type(error)):
        hf_dual("score", "pair", "--data", "data")


def start(corpus, *flags):
    return stages.start([*map(str, [*corpus, "--vocab_size", 600, "--overwrite_output_dir", *flags])])


def test_a_run_that_ran_out_of_memory_goes_on_in_smaller_batches(corpus, pair_folder):
    argv = ["dsl", *corpus, "--init_from", pair_folder, "--control", "--num_train_epochs", 1, "--save_steps", 2]
    argv += ["--num_beams", 1, "--max_tokens_per_batch"]
    _, (before,) = in_children(signal_at, "dsl 3", signal.SIGKILL, *argv, 300)
    steps = before.split("Training control: ")[1].split()[0]
    assert "max_tokens_per_batch was 300 and is now 400" in fail(*argv, 400)
    assert "lower only --max_tokens_per_batch" in fail(*argv, 300, "--per_device_train_batch_size", 4)
    status, _, notes = hf_dual(*argv, 120, "--per_device_eval_batch_size", 2)
    assert status == 0 and "control has finished already" in notes
    assert f"Training plain training: {steps} steps of 3 × 100 tokens" in notes and "dsl/checkpoint-2." in notes


@pytest.fixture
def batch_sizes(monkeypatch):
    sizes, generate, own = [], GenerationMixin.generate, engine.search_marian

    def noting(model, input_ids, **options):
        sizes.append(len(input_ids))
        return generate(model, input_ids, **options)

    monkeypatch.setattr(GenerationMixin, "generate", noting)
    monkeypatch.setattr(
        engine, "search_marian", lambda one, some, size: sizes.append(len(some)) or own(one, some, size)
    )
    return sizes


def test_a_search_holds_no_more_scores_than_its_budget(trained, batch_sizes, monkeypatch):
    monkeypatch.setattr(base, "_STEP_SCORES", 6 * trained.xy.vocab_size)
    translate(trained, [x for x, _ in PAIRS[:9]], "de", 2, engine="transformers")
    assert batch_sizes == [3, 3, 3]
    gru = new_pair("gru").xy
    gru.engine.sample(gru.encode_sources(["The dog."] * 8), [(number,) for number in range(8)], 1.0)
    assert max(batch_sizes) == 6


def test_evaluate_takes_a_batch_size(pair_folder, data, batch_sizes):
    succeed("evaluate", pair_folder, "--data", data, "--engine", "transformers", "--batch_size", 7)
    assert max(batch_sizes) == 7


def test_evaluation_takes_the_options_of_generate(trained, tmp_path):
    trainer, sources = new_trainer(trained, tmp_path), [x for x, _ in PAIRS[:6]]
    whole = trainer.evaluate(PAIRS[:6])["eval_bleu"]
    assert trainer.evaluate(PAIRS[:6], max_length=4)["eval_bleu"] < whole == trainer.evaluate(PAIRS[:6])["eval_bleu"]
    tokenizer = trained.xy.tokenizer
    for options in ({"max_new_tokens": 4}, {"max_length": 5}, {"num_beams": 3, "no_repeat_ngram_size": 1}):
        inputs = tokenizer(sources, padding=True, return_tensors="pt")
        stock = trained.forward_model.generate(**inputs, **options, forced_eos_token_id=tokenizer.eos_token_id)
        expected = tokenizer.batch_decode(stock, skip_special_tokens=True)
        assert trainer.predict(PAIRS[:6], **options).predictions["xy"] == expected
    with pytest.raises(InputError, match="max_lenght is not one"):
        trainer.evaluate(PAIRS[:6], max_lenght=4)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_models_train_in_fp32(dtype, tmp_path):
    half, rounded = new_pair().with_language_models([]).to(dtype), new_pair().with_language_models([]).to(dtype).float()
    for pair in (half, rounded):
        train(pair, tmp_path, lambda_xy=0, lambda_yx=0, learning_rate=1e-5)
    assert half.dtype == torch.float32 and same_weights(half, rounded)


def test_the_output_softmax_is_fp32_under_bf16():
    generator = torch.Generator().manual_seed(0)
    features, weight = (torch.randn(rows, 8, generator=generator).bfloat16() for rows in (50, 300))
    with torch.autocast("cpu", torch.bfloat16):
        log_p, _ = output_layer.token_log_probs(features, weight, None, targets := torch.arange(50))
    expected = (features @ weight.T).float().log_softmax(dim=1)[range(50), targets]
    torch.testing.assert_close(log_p, expected, atol=1e-5, rtol=0)


def test_a_mac_trains_on_its_cpu_unless_asked(corpus, monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert start(corpus).arguments.use_cpu


def test_objects_travel_between_processes_on_gloo_whatever_the_devices(monkeypatch):
    monkeypatch.setattr(processes.distributed, "new_group", lambda timeout, backend=None: backend)
    assert processes._patient_group.__wrapped__() == "gloo"
