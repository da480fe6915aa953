"""The starting weights of a new Marian."""

import pytest
import torch
from builders import ENGLISH, GERMAN, PAIRS, new_pair, plain_log_p, train
from transformers import AutoModelForSeq2SeqLM

from hf_dual.models.priming import prime


def primed():
    pair = new_pair()
    pair.backward_model.load_state_dict(pair.forward_model.state_dict())
    prime(pair.xy, GERMAN)
    prime(pair.yx, ENGLISH)
    return pair


def test_each_direction_starts_out_preferring_its_own_language():
    pair, (x, y) = primed(), PAIRS[0]
    assert plain_log_p(pair.xy, x, y) > plain_log_p(pair.yx, x, y) + 10
    assert plain_log_p(pair.yx, y, x) > plain_log_p(pair.xy, y, x) + 10


def test_the_bias_outlasts_tied_training_and_loads_in_plain_transformers(tmp_path):
    pair = train(primed(), tmp_path, tie_directions=True, lambda_xy=0, lambda_yx=0).model
    pair.save_pretrained(tmp_path / "pair")
    for folder, direction, start in zip(("en-de", "de-en"), pair.directions, primed().directions, strict=True):
        plain = AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "pair" / folder)
        assert torch.equal(plain.final_logits_bias, start.model.final_logits_bias)
        ours, direction.model = direction.score([PAIRS[0]])[0], plain
        assert ours == pytest.approx(plain_log_p(direction, *PAIRS[0]).item(), abs=1e-3)
