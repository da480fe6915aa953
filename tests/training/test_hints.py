"""Hints, copy attention and tied directions in the trainer."""

import math

import pytest
import torch
from builders import PAIRS, new_pair, new_trainer, same_weights, train, weights

from hf_dual import DualModel, InputError
from hf_dual.losses import missed_copies

ALONE = {"lambda_xy": 0, "lambda_yx": 0}


def twins():
    pair = new_pair()
    pair.backward_model.load_state_dict(pair.forward_model.state_dict())
    return pair


def test_missed_copies_by_hand():
    attention = torch.tensor([[[0.5, 0.25, 0.25], [1.0, 0, 0], [1.0, 0, 0]]])
    missed = missed_copies(attention, torch.tensor([[7, 8, 7]]), torch.tensor([[7, 9, -100]]))
    assert missed.item() == pytest.approx(-math.log(0.7501))


def test_hints_change_the_sources_and_never_the_targets(tmp_path):
    trainer = new_trainer(new_pair(), tmp_path, PAIRS[:30], hint_share=1.0, max_tokens_per_batch=4000, **ALONE)
    batch, pair = next(iter(trainer.get_train_dataloader())), trainer.model
    sources, targets = (pair.xy.decode(batch["xy"][name].clamp(min=0).tolist()) for name in ("input_ids", "labels"))
    assert sorted(targets) == sorted(y for _, y in PAIRS[:30])
    assert len(set(sources) & {x for x, _ in PAIRS}) < 10


def test_tied_matrices_move_by_the_sum_of_both_gradients_and_are_saved_as_two_models(tmp_path):
    start, tied, apart = (
        weights(twins().xy),
        *(train(twins(), tmp_path, tie_directions=on, **ALONE).model for on in (True, False)),
    )
    name, bias = "model.model.encoder.layers.0.fc1.weight", "model.model.encoder.layers.0.fc1.bias"
    expected = weights(apart.xy)[name] + weights(apart.yx)[name] - start[name]
    for ours, theirs in zip(tied.directions, apart.directions, strict=True):
        torch.testing.assert_close((weights(ours)[name], weights(ours)[bias]), (expected, weights(theirs)[bias]))

    tied.save_pretrained(tmp_path / "pair")
    assert same_weights(DualModel.from_pretrained(tmp_path / "pair"), tied) and (tmp_path / "pair/de-en").is_dir()
    untied = train(tied, tmp_path, **ALONE).model
    assert not weights(untied.xy)[name].equal(weights(untied.yx)[name])
    assert untied.backward_model.lm_head.weight is untied.backward_model.get_input_embeddings().weight


def test_models_that_differ_are_not_tied(trained, tmp_path):
    with pytest.raises(InputError, match="matrices are equal"):
        new_trainer(trained, tmp_path, tie_directions=True)
