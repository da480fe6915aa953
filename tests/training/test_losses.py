"""The mathematics of dual supervised learning, against values worked by hand and against plain transformers."""

import copy
import math

import pytest
import torch
from builders import PAIRS, new_pair, new_trainer, plain_lm_log_p, plain_log_p, plain_log_probs, train, weights

from hf_dual.losses import duality_gap, smoothed_nll
from hf_dual.models.batches import LogProbs

SOME = PAIRS[:6]


def plain_terms(pair, x, y):
    forward, backward = plain_log_p(pair.xy, x, y), plain_log_p(pair.yx, y, x)
    return forward, backward, plain_lm_log_p(pair.lms[0], x) + forward - plain_lm_log_p(pair.lms[1], y) - backward


def trainer_loss(pair, folder, **arguments):
    trainer = new_trainer(pair, folder, **arguments)
    return trainer.compute_loss(pair, pair.collate(pair.encode(SOME)))


def trainable(module):
    return [parameter for parameter in module.parameters() if parameter.requires_grad]


def test_gap_by_hand():
    assert duality_gap(log_p_x=-20.0, log_p_y_given_x=-5.0, log_p_y=-22.0, log_p_x_given_y=-7.0) == 4.0


def test_penalty_and_its_gradients_by_hand(tmp_path):
    forward, backward = torch.tensor([-5.0, -9.0], requires_grad=True), torch.tensor([-7.0, -1.0], requires_grad=True)
    log_p_x, log_p_y = torch.tensor([-20.0, -12.0]), torch.tensor([-22.0, -10.0])  # the gaps are 4 and -10
    scores = {
        name: LogProbs(one, 0) for name, one in {"xy": forward, "yx": backward, "x": log_p_x, "y": log_p_y}.items()
    }
    trainer = new_trainer(new_pair(), tmp_path, lambda_xy=0.01, lambda_yx=0.03)
    loss = trainer.compute_loss(lambda: scores, {}, return_outputs=True)[1].loss
    loss.sum().backward()
    assert loss.tolist() == pytest.approx([12 + 0.04 * 16, 10 + 0.04 * 100])
    assert forward.grad.tolist() == pytest.approx([-(1 - 0.08), -(1 + 0.2)])  # -(1 - 2λ·gap)
    assert backward.grad.tolist() == pytest.approx([-(1 + 0.24), -(1 - 0.6)])  # -(1 + 2λ·gap)


def test_smoothing_by_hand():
    assert smoothed_nll(torch.tensor(-2.0), torch.tensor(-30.0), 0.1).item() == pytest.approx(0.9 * 2 + 0.1 * 30)


def test_loss_of_uniform_models_by_hand(tmp_path):
    """With zero weights every token has probability 1/V, or 1/(V-1) for Marian, which leaves `<pad>` out."""
    pair = new_pair(sizes=(259, 259, 259, 259))  # bytes only: " ab" and EOS are 4 tokens, " abcde" and EOS 7
    for scorer in pair.scorers:
        for parameter in scorer.parameters():
            parameter.data.zero_()
    trainer = new_trainer(pair, tmp_path, lambda_xy=1.0, lambda_yx=2.0)
    loss = trainer.compute_loss(pair, pair.collate(pair.encode([("ab", "abcde")])))
    gap = 3 * math.log(259) - 3 * math.log(258)
    assert loss.item() == pytest.approx(11 * math.log(258) + 3 * gap**2, abs=2e-5)


def test_loss_is_a_mean_over_whole_sentences(arch, tmp_path):
    pair = new_pair(arch)
    terms = [plain_terms(pair, x, y) for x, y in SOME]
    expected = sum(-forward - backward + 0.07 * gap**2 for forward, backward, gap in terms) / len(SOME)
    assert trainer_loss(pair, tmp_path, lambda_xy=0.02, lambda_yx=0.05).item() == pytest.approx(expected.item(), 1e-5)


@pytest.mark.parametrize("sizes", [(600, 600, 600, 600), (600, 400, 300, 500)], ids=["one tokenizer", "four"])
def test_gradients_are_those_of_the_two_separate_losses(arch, sizes, tmp_path):
    pair = new_pair(arch, sizes=sizes)
    trainer_loss(pair, tmp_path, lambda_xy=0.02, lambda_yx=0.005).backward()
    for side, (direction, weight) in enumerate([(pair.xy, 0.02), (pair.yx, 0.005)]):
        terms = [plain_terms(pair, x, y) for x, y in SOME]
        loss = sum(-term[side] + weight * term[2] ** 2 for term in terms) / len(SOME)
        expected = torch.autograd.grad(loss, trainable(direction))
        torch.testing.assert_close([p.grad for p in trainable(direction)], list(expected), atol=5e-5, rtol=1e-3)


def test_smoothing_changes_the_likelihoods_and_not_the_gap(trained, tmp_path):
    def smoothed(direction, source, target):
        log_probs, labels = plain_log_probs(direction.model, direction.tokenizer, source, target)
        return torch.nn.functional.cross_entropy(log_probs[:, :-1], labels, label_smoothing=0.2, reduction="sum")

    expected = sum(
        smoothed(trained.xy, x, y) + smoothed(trained.yx, y, x) + 0.2 * plain_terms(trained, x, y)[2] ** 2
        for x, y in SOME
    )
    loss = trainer_loss(trained, tmp_path, lambda_xy=0.1, lambda_yx=0.1, label_smoothing_factor=0.2)
    assert loss.item() == pytest.approx(expected.item() / len(SOME), rel=1e-5)


def test_lambda_zero_is_two_independent_trainings(arch, tmp_path):
    """Clipping is active, so a joint norm would fail this."""
    pair = new_pair(arch)
    alone = copy.deepcopy(pair)
    train(pair, tmp_path, SOME, lambda_xy=0, lambda_yx=0, max_steps=4, max_grad_norm=0.5, learning_rate=0.3)
    for direction, rows in [(alone.xy, SOME), (alone.yx, [(y, x) for x, y in SOME])]:
        optimizer = torch.optim.SGD(trainable(direction), lr=0.3)
        for _ in range(4):
            optimizer.zero_grad()
            (-sum(plain_log_p(direction, *row) for row in rows) / len(rows)).backward()
            assert torch.nn.utils.clip_grad_norm_(trainable(direction), 0.5) > 0.5
            optimizer.step()
    torch.testing.assert_close(weights(pair), weights(alone), atol=1e-5, rtol=1e-4)


def test_accumulating_uneven_batches_equals_one_large_batch(arch, tmp_path):
    whole, accumulated = new_pair(arch), new_pair(arch)
    train(whole, tmp_path, PAIRS[:8], max_steps=2)
    # Batches of 3, 3 and 2 sentences, of different lengths.
    train(accumulated, tmp_path, PAIRS[:8], max_steps=2, per_device_train_batch_size=3, gradient_accumulation_steps=3)
    torch.testing.assert_close(weights(accumulated), weights(whole), atol=1e-5, rtol=1e-4)
