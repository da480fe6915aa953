"""On a CPU the two directions train at the same time. test_losses.py checks the gradients of that path too."""

import pytest
import torch
from builders import PAIRS, new_pair, same_weights, train, weights

from hf_dual.models.dropout import Dropout
from hf_dual.models.side_by_side import can_run_beside, side_by_side


@pytest.fixture
def set_threads():
    threads = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(threads)


def test_training_with_dropout_repeats_exactly_and_does_not_depend_on_running_at_once(arch, set_threads, tmp_path):
    pairs = []
    for threads, seed in [(2, 1), (2, 1), (1, 1), (2, 2)]:
        set_threads(threads)
        pairs.append(train(new_pair(arch, dropout=0.3), tmp_path, max_steps=3, seed=seed, data_seed=0).model)
        assert torch.get_num_threads() == threads and can_run_beside(pairs[-1].forward_model)
    assert same_weights(pairs[0], pairs[1]) and not same_weights(pairs[0], pairs[3])
    torch.testing.assert_close(weights(pairs[0]), weights(pairs[2]), atol=1e-5, rtol=1e-4)


def test_dropout_keeps_its_rate_and_scale_and_is_new_for_each_side_and_step():
    scales = [torch.nn.PReLU(), torch.nn.PReLU()]
    jobs = [lambda scale=scale: [Dropout(0.2)(scale(torch.ones(100_000)))] for scale in scales]
    torch.manual_seed(0)
    (first,), (second,) = side_by_side(jobs, scales)
    assert first.unique().tolist() == [0, 1.25]
    assert (first == 0).float().mean().item() == pytest.approx(0.2, abs=0.01)
    assert not torch.equal(first, second) and not torch.equal(first, side_by_side(jobs, scales)[0][0])


def test_a_model_with_other_randomness_takes_the_plain_path_to_the_same_weights(tmp_path):
    fast, plain = new_pair(), new_pair()
    plain.forward_model.config.attention_dropout = 0.1  # its layers are built already, so they do not use it
    assert not can_run_beside(plain.forward_model.train())
    for pair in (fast, plain):
        train(pair, tmp_path, PAIRS[:8], max_steps=2)
    torch.testing.assert_close(weights(fast), weights(plain), atol=1e-5, rtol=1e-4)
