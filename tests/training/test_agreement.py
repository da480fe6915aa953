"""Attention agreement: its equation, the attention that it reads, its schedule and the pairs that it refuses."""

import math

import pytest
import torch
from builders import PAIRS, assert_close_pairs, fail, new_pair, new_trainer, train, weights
from children import succeed_in_children

from hf_dual import InputError
from hf_dual.losses import disagreement
from hf_dual.runtime.speed import fast_paths

ALONE = {"lambda_xy": 0, "lambda_yx": 0}


def test_only_a_token_whose_attention_does_not_return_costs():
    there = torch.tensor([[[0.0, 1, 0], [1, 0, 0]]])  # two tokens of y, over two of x and one of padding
    is_x, is_y = torch.tensor([[True, True, False]]), torch.tensor([[True, True]])
    agreeing, one_sided = torch.tensor([[[0.0, 1], [1, 0], [1, 0]]]), torch.tensor([[[0.0, 1], [0, 1], [1, 0]]])
    assert disagreement(there, agreeing, is_x, is_y).item() == pytest.approx(-4 * math.log(1.001), abs=1e-5)
    expected = -2 * math.log(1.001) - 2 * math.log(0.001)
    assert disagreement(there, one_sided, is_x, is_y).item() == pytest.approx(expected)


@pytest.mark.parametrize("fast", [True, False])
def test_the_attention_is_that_of_the_stock_model(trained, fast):
    batch = trained.xy.collate(trained.xy.encode(PAIRS[:5]))
    with fast_paths(fast):
        scores = trained.xy.train()(**batch, output_attention=True)
        torch.testing.assert_close(scores.log_p, trained.xy(**batch).log_p)
    trained.forward_model.set_attn_implementation("eager")
    stock = trained.forward_model(**batch, output_attentions=True).cross_attentions[-1].mean(dim=1)
    torch.testing.assert_close(scores.attention.mean(dim=1), stock)


@pytest.mark.parametrize("options", [{"fast_paths": False}, {"activation_checkpointing": True}])
def test_the_term_moves_both_directions_alike_on_every_path(options, tmp_path):
    steps = {"max_steps": 2, **ALONE}
    without = train(new_pair(), tmp_path, **steps).model
    usual, other = (train(new_pair(), tmp_path, attention_agreement=5, **steps, **own).model for own in ({}, options))
    torch.testing.assert_close(weights(usual), weights(other), atol=1e-4, rtol=1e-4)
    for moved, unmoved in zip(usual.directions, without.directions, strict=True):
        with pytest.raises(AssertionError):
            torch.testing.assert_close(weights(moved), weights(unmoved), atol=1e-3, rtol=1e-3)


def test_it_starts_after_a_third_and_changes_no_evaluation(tmp_path):
    trainer = train(new_pair(), tmp_path, attention_agreement=0.1, max_steps=6, logging_steps=1, **ALONE)
    assert [log["step"] for log in trainer.state.log_history if "disagreement" in log] == [3, 4, 5, 6]
    plain = new_trainer(trainer.model, tmp_path, **ALONE)
    assert trainer.evaluate(PAIRS[:2])["eval_loss"] == plain.evaluate(PAIRS[:2])["eval_loss"]


def agree(folder, accumulation):
    options = {"max_steps": 3, "max_tokens_per_batch": 70, "gradient_accumulation_steps": accumulation}
    train(new_pair(), folder, PAIRS[:60], attention_agreement=1, **options).save_model()


@pytest.mark.slow
def test_two_processes_agree_as_one_does(tmp_path):
    succeed_in_children(agree, tmp_path / "two", 1, count=2)
    succeed_in_children(agree, tmp_path / "one", 2, count=1)
    assert_close_pairs(tmp_path / "two", tmp_path / "one")


def test_a_pair_whose_tokens_do_not_correspond_is_refused(tmp_path):
    with pytest.raises(InputError, match="one tokenizer"):
        new_trainer(new_pair(sizes=(600, 400, 600, 600)), tmp_path, attention_agreement=0.1)


def test_a_recipe_refuses_a_gru_before_it_trains(corpus, tmp_path):
    assert "two Marian models" in fail("dsl", *corpus, "--arch", "gru", "--attention_agreement", 0.1)
    assert not list(tmp_path.glob("out/_checkpoints/lm-*"))
