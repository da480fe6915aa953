"""The figures of the search mean something only if its trials train as the library does."""

import runpy

import pytest
import torch
from builders import ONE_SGD_STEP, PAIRS, ROOT, new_pair, train, weights

from hf_dual import DualTrainingArguments

SEARCH = runpy.run_path(str(ROOT / "benchmarks/dsl_search.py"))


def after_a_step(folder, **variant):
    args = DualTrainingArguments(output_dir=str(folder), lambda_xy=0, lambda_yx=0, **ONE_SGD_STEP)
    trainer = SEARCH["VariantTrainer"](new_pair(), args, train_dataset=PAIRS[:8])
    trainer.variant = SEARCH["Variant"](**variant)
    trainer.train()
    return weights(trainer.model)


@pytest.mark.parametrize(
    ("variant", "weight"),
    [
        ({"weight": 0}, 0),
        ({"weight": 0.5}, 0.5),
        ({"weight": 0.5, "part": "clean"}, 0.5),  # these translators have no dropout
        ({"weight": 0.5, "part": "noise"}, 0),
        ({"weight": 0.5, "ramp": True}, 0),
        ({"weight": 0.5, "huber": 0}, 0),
    ],
)
def test_a_trial_takes_the_step_of_the_lambda_that_it_amounts_to(variant, weight, tmp_path):
    expected = train(new_pair(), tmp_path, lambda_xy=weight, lambda_yx=weight).model
    torch.testing.assert_close(after_a_step(tmp_path, **variant), weights(expected))


def test_the_values_of_a_trial_have_their_types():
    given = SEARCH["settings"]("learning_rate=2e-3,steps=5,ramp=false,part=clean")
    assert given == {"learning_rate": 0.002, "steps": 5, "ramp": False, "part": "clean"}
    assert SEARCH["settings"]("ramp=False,centre=no") == {"ramp": False, "centre": False}
