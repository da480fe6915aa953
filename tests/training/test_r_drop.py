"""Two passes of each sentence, and the term that makes them agree."""

from unittest import mock

import pytest
import torch
from builders import PAIRS, new_pair, new_trainer, semi_trainer

from hf_dual import InputError
from hf_dual.losses import inconsistency
from hf_dual.models.dropout import set_dropout
from hf_dual.training.sampled_softmax import token_weights

PLAIN = {"lambda_xy": 0, "lambda_yx": 0}


def dropping(rate, arch="marian"):
    pair = new_pair(arch)
    set_dropout([pair.forward_model, pair.backward_model], rate)
    return pair.train()


def outputs_of(pair, folder, asked=None, **settings):
    trainer = new_trainer(pair, folder, **PLAIN | settings)
    torch.manual_seed(0)
    return trainer.compute_loss(pair, pair.collate(pair.encode(PAIRS[:3])) | (asked or {}), return_outputs=True)[1]


def test_the_inconsistency_is_the_mean_of_both_divergences_over_the_real_tokens():
    first, second = torch.randn(2, 3, 4, 5, generator=torch.Generator().manual_seed(0)).log_softmax(dim=-1)
    is_real = torch.arange(4) < torch.tensor([4, 2, 1])[:, None]
    p, q = (torch.distributions.Categorical(logits=one) for one in (first, second))
    each = (torch.distributions.kl_divergence(p, q) + torch.distributions.kl_divergence(q, p)) / 2
    torch.testing.assert_close(inconsistency(first, second, is_real), (each * is_real).sum(dim=1))


@pytest.mark.parametrize("arch", ["marian", "gru"])
@pytest.mark.parametrize("share", [None, 0.2])
@pytest.mark.parametrize("is_fast", [True, False])
def test_asking_for_the_distribution_changes_no_score_or_gradient(arch, share, is_fast):
    pair = dropping(0.0, arch)
    batch, weights = pair.collate(pair.encode(PAIRS[:3]))["xy"], [w for w in pair.xy.parameters() if w.requires_grad]
    batch["token_weights"] = share and token_weights(pair.xy, batch, share)
    with mock.patch.object(pair.xy, "fast_paths", is_fast):
        detailed = pair.xy(**batch, output_distribution=True)
    found, expected = torch.cat(detailed[:2]), torch.cat(pair.xy(**batch)[:2])
    torch.testing.assert_close(found, expected)
    gradients = (torch.autograd.grad(scores.sum(), weights) for scores in (found, expected))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(detailed.distribution.exp().sum(dim=2), torch.ones(batch["labels"].shape))


@pytest.mark.parametrize("settings", [{"copy_attention": 0.3}, {"vocabulary_share": 0.2}, {"lambda_xy": 0.1}], ids=str)
def test_without_dropout_two_passes_have_the_loss_of_one(tmp_path, settings):
    one, two = (outputs_of(dropping(0.0), tmp_path, r_drop=weight, **settings) for weight in (0, 2))
    torch.testing.assert_close(two.loss, one.loss)


@pytest.mark.parametrize("arch", ["marian", "gru"])
def test_the_loss_grows_by_the_weighted_inconsistency_of_both_directions(tmp_path, arch):
    pair = dropping(0.3, arch)
    low, high = (outputs_of(pair, tmp_path, r_drop=weight).loss for weight in (1, 3))
    batches = pair.collate(pair.encode(PAIRS[:3] * 2))
    torch.manual_seed(0)
    scores = pair(**batches, output_distribution=True)
    apart = sum(
        inconsistency(*scores[way].distribution.chunk(2), batches[way]["labels"][:3] >= 0) for way in ("xy", "yx")
    )
    assert (apart > 0).all()
    torch.testing.assert_close(high - low, 2 * apart, atol=1e-3, rtol=1e-3)


def test_details_have_one_row_for_each_sentence(tmp_path):
    asked = {"output_logits": True, "output_hidden_states": True, "output_token_log_p": True}
    found = outputs_of(dropping(0.3), tmp_path, asked, r_drop=1).xy
    assert {len(one) for one in (found.log_p, found.logits, found.token_log_p, *found.hidden_states)} == {3}


def test_a_share_of_the_steps_has_the_term(tmp_path):
    trainer = new_trainer(dropping(0.3), tmp_path, r_drop=1, r_drop_share=0.4, max_steps=5, logging_steps=1, **PLAIN)
    trainer.train()
    assert [logs["step"] for logs in trainer.state.log_history if "r_drop" in logs] == [3, 5]


def test_validation_has_one_pass(tmp_path):
    trainers = (new_trainer(dropping(0.3), tmp_path, eval_dataset=PAIRS[:1], r_drop=weight) for weight in (0, 2))
    plain, with_term = (trainer.evaluate()["eval_loss"] for trainer in trainers)
    assert plain == with_term


def test_synthetic_examples_have_the_term_too(tmp_path):
    def loss(weight):
        settings = {"real_share": 0, "final_real_share": 0, "max_steps": 1, "r_drop": weight}
        return semi_trainer(dropping(0.3), tmp_path, **PLAIN | settings).train().training_loss

    first, second, third = map(loss, (1, 101, 201))
    assert second > first and third - second == pytest.approx(second - first, rel=1e-2)


def test_a_negative_weight_is_refused(tmp_path):
    with pytest.raises(InputError, match="r_drop"):
        new_trainer(new_pair(), tmp_path, r_drop=-1)
