"""A recipe's precision follows from the hardware and the model's size."""

import pytest
import torch
from children import shrink_models

from hf_dual import stages
from hf_dual.stages import precision


@pytest.fixture
def begin(corpus, monkeypatch):
    """Starts a run on a machine with or without bf16, and gives it with its pair."""
    shrink_models(monkeypatch.setitem)

    def begin(has_bf16, is_large, *flags):
        monkeypatch.setattr(precision, "computes_in_bf16", lambda device: has_bf16)
        monkeypatch.setattr(precision, "_LEAST_PARAMETERS", 1 if is_large else 10**6)
        run = stages.start([*map(str, corpus), "--warm_start_steps", "2", "--eval_strategy", "no", *flags])
        return run, stages.initial_pair(run)

    return begin


def chosen(run, pair):
    return run.with_precision(run.plan.stages["warm_start"]).mixed_precision


@pytest.mark.parametrize(
    ("has_bf16", "is_large", "flags", "expected"),
    [
        (1, 1, "", "bf16"),
        (1, 0, "", "no"),
        (0, 1, "", "no"),
        (1, 1, "--bf16 false", "no"),
        (0, 0, "--bf16 --use_cpu", "bf16"),
    ],
)
def test_bf16_is_for_a_large_model_on_hardware_that_has_it(begin, has_bf16, is_large, flags, expected):
    assert chosen(*begin(has_bf16, is_large, *flags.split())) == expected


def test_a_run_trains_in_the_chosen_precision_says_so_and_keeps_it(begin):
    (run, pair), seen = begin(True, True), set()
    pair.forward_model.model.encoder.layers[0].fc1.register_forward_hook(lambda _, __, out: seen.add(out.dtype))
    stages.warm_start(run, pair)
    assert torch.bfloat16 in seen and "chose bf16" in run.state.record.notes[0]
    assert chosen(*begin(False, True)) == "bf16"


def test_the_forecast_leaves_no_trace(begin, caplog):
    run, pair = begin(False, False)
    state = torch.get_rng_state()
    with caplog.at_level("INFO", "hf_dual"):
        stages.forecast(run, pair)
    assert "Expect" in caplog.text and torch.equal(state, torch.get_rng_state())
    assert all(weight.grad is None for weight in pair.parameters())
