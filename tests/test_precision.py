"""A recipe chooses bf16 where a trial batch is faster in it."""

import pytest
import torch
from children import shrink_models

from hf_dual import stages
from hf_dual.stages import trial


@pytest.fixture
def begin(corpus, monkeypatch):
    """Starts a run on a machine where bf16 has the given gain, and gives it with its pair."""
    shrink_models(monkeypatch.setitem)
    monkeypatch.setattr(trial, "_LEAST_PAIRS", 1)
    monkeypatch.setattr(trial, "_LEAST_PARAMETERS", 1)

    def begin(gain, *flags):
        monkeypatch.setattr(trial, "computes_in_bf16", lambda device: gain > 0)
        monkeypatch.setattr(trial, "seconds_per_token", lambda *given: 1 / gain if given[-1] else 1)
        run = stages.start([*map(str, corpus), "--warm_start_steps", "2", "--eval_strategy", "no", *flags])
        return run, stages.initial_pair(run)

    return begin


def precision(run, pair):
    return stages.schedule.warm_start_arguments(run, pair).mixed_precision


@pytest.mark.parametrize(
    ("gain", "flags", "expected"),
    [(2, "", "bf16"), (1.1, "", "no"), (0, "", "no"), (2, "--bf16 false", "no"), (0, "--bf16 --use_cpu", "bf16")],
)
def test_bf16_is_chosen_only_where_it_is_clearly_faster_and_nothing_else_was_asked(begin, gain, flags, expected):
    assert precision(*begin(gain, *flags.split())) == expected


def test_a_run_trains_in_the_chosen_precision_says_so_and_keeps_it(begin):
    (run, pair), seen = begin(2), set()
    pair.forward_model.model.encoder.layers[0].fc1.register_forward_hook(lambda _, __, out: seen.add(out.dtype))
    stages.warm_start(run, pair)
    assert torch.bfloat16 in seen and "chose bf16" in run.state.entries["notes"][0]
    assert precision(*begin(1)) == "bf16"


def test_the_trial_times_both_precisions_and_leaves_no_trace(corpus, monkeypatch):
    shrink_models(monkeypatch.setitem)
    run = stages.start([*map(str, corpus)])
    pair, seen = stages.initial_pair(run), []
    pair.forward_model.model.encoder.layers[0].fc1.register_forward_hook(lambda _, __, out: seen.append(out.dtype))
    arguments, state = stages.schedule.warm_start_arguments(run, pair), torch.get_rng_state()
    for dtype in (None, torch.bfloat16):
        assert trial.seconds_per_token(run, pair, arguments, dtype) > 0 and seen[-1] == (dtype or torch.float32)
    assert torch.equal(state, torch.get_rng_state()) and all(weight.grad is None for weight in pair.parameters())
