"""On a CPU the two directions train at the same time. test_losses.py checks the gradients of that path too."""

import pytest
import torch
from builders import PAIRS, new_pair, same_weights, train, weights

from hf_dual.models.backbones import draws_only_dropout
from hf_dual.models.dropout import with_own_masks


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
        assert torch.get_num_threads() == threads and draws_only_dropout(pairs[-1].forward_model)
    assert same_weights(pairs[0], pairs[1]) and not same_weights(pairs[0], pairs[3])
    torch.testing.assert_close(weights(pairs[0]), weights(pairs[2]), atol=1e-5, rtol=1e-4)


def test_own_masks_keep_the_rate_and_the_scale_and_follow_their_seed():
    first, again, other = (
        with_own_masks(seed, lambda: torch.nn.Dropout(0.2)(torch.ones(100_000))) for seed in (1, 1, 2)
    )
    assert first.unique().tolist() == [0, 1.25]
    assert (first == 0).float().mean().item() == pytest.approx(0.2, abs=0.01)
    assert torch.equal(first, again) and not torch.equal(first, other)


def test_dropout_is_new_for_each_direction_and_step(arch):
    pair = new_pair(arch, dropout=0.3).train()
    pair.yx.load_state_dict(pair.xy.state_dict())
    inputs = pair.collate(pair.encode([("The dog.", "The dog.")]))
    assert len({pair(**inputs)[name].log_p.item() for name in ("xy", "yx") for _ in range(2)}) == 4


def test_a_model_with_other_randomness_takes_the_plain_path_to_the_same_weights(tmp_path):
    fast, plain = new_pair(), new_pair()
    plain.forward_model.config.attention_dropout = 0.1  # its layers are built already, so they do not use it
    assert not draws_only_dropout(plain.forward_model.train())
    for pair in (fast, plain):
        train(pair, tmp_path, PAIRS[:8], max_steps=2)
    torch.testing.assert_close(weights(fast), weights(plain), atol=1e-5, rtol=1e-4)
