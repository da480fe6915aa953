"""The packed step against the plain one, and as one compiled graph."""

import pytest
import torch
from builders import ENGLISH, GERMAN, PAIRS, new_pair, new_trainer, semi_trainer, weights

from hf_dual.models.fast.packing import PackedRows, PackedStep
from hf_dual.runtime.hardware import tokens_within

LONG = [(" ".join(ENGLISH[start : start + 9]), " ".join(GERMAN[start : start + 9])) for start in (0, 9)]


def loss_and_gradients(trainer, inputs):
    loss, outputs = trainer.compute_loss(trainer.model.train(), inputs, return_outputs=True)
    trained = [weight for weight in trainer.model.parameters() if weight.requires_grad]
    values = {name: value for name, value in outputs.items() if isinstance(value, torch.Tensor)}
    return values, torch.autograd.grad(loss, trained)


@pytest.mark.parametrize("rows", [PAIRS[:1], PAIRS[:37], LONG], ids=["one", "several rows", "wide rows"])
@pytest.mark.parametrize("terms", [{}, {"copy_attention": 0.3}, {"copy_attention": 0.3, "r_drop": 1}], ids=str)
def test_a_packed_step_equals_the_plain_one(rows, terms, tmp_path):
    trainer = new_trainer(pair := new_pair(), tmp_path, label_smoothing_factor=0.1, **terms)
    inputs = pair.collate(pair.encode(rows))
    expected = loss_and_gradients(trainer, inputs)
    pair.packed_step = PackedStep(pair.directions, 1500 * (1 + len(terms) // 2))
    torch.testing.assert_close(loss_and_gradients(trainer, inputs), expected, rtol=1e-3, atol=2e-3)
    assert [key[0] for key in pair.packed_step._rows] == [1024 if rows is LONG else 256]


def test_every_batch_within_the_budget_has_the_same_shape(monkeypatch):
    pair, shapes = new_pair().train(), set()
    forward = PackedRows.forward
    monkeypatch.setattr(PackedRows, "forward", lambda *given: shapes.add(given[1].shape) or forward(*given))
    pair.packed_step = PackedStep(pair.directions, 700)
    for length in range(1, 65, 3):
        ids = torch.full((700 // length, length), 7)
        batch = {"input_ids": ids, "attention_mask": ids, "decoder_input_ids": ids, "labels": ids}
        log_p = pair(xy=batch)["xy"].log_p
        torch.testing.assert_close(log_p, log_p[:1].expand(len(ids)))
    assert len(shapes) == 1


def test_the_round_trip_packs_one_direction_alone(trained, tmp_path):
    pairs = trained.trainable_copy(), trained
    trained.packed_step = step = PackedStep(trained.directions, 400)
    for pair in pairs:
        semi_trainer(pair, tmp_path, monolingual=(ENGLISH[200:220], None), real_share=0).train()
    assert step._rows
    torch.testing.assert_close(*map(weights, pairs), rtol=1e-3, atol=1e-4)


def test_a_batch_shrinks_with_the_memory_and_with_the_size_of_the_models():
    small, large = new_pair(width=16).directions, new_pair(width=64).directions
    assert tokens_within(small, 2**30) > 1.9 * tokens_within(small, 2**29)
    assert tokens_within(small, 2**30) > 1.5 * tokens_within(large, 2**30)
    assert tokens_within(large, 2**20) == 128
