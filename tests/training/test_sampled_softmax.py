"""Training on a sample of the vocabulary."""

from unittest import mock

import pytest
import torch
from builders import ONE_SGD_STEP, PAIRS, new_pair, new_trainer, plain_log_probs, semi_trainer, train

from hf_dual import DualTrainingArguments, InputError
from hf_dual.training.language_model import LanguageModelTrainer
from hf_dual.training.sampled_softmax import token_weights

SAMPLED = {"lambda_xy": 0, "lambda_yx": 0, "vocabulary_share": 0.2}


def batch_of(pair, rows=PAIRS[:3]):
    return pair.collate(pair.encode(rows))["xy"]


def test_the_batchs_tokens_count_once_and_the_others_once_on_average():
    pair = new_pair()
    batch = batch_of(pair)
    draws = torch.stack([token_weights(pair.xy, batch, 0.2) for _ in range(500)])
    own = torch.cat([batch["input_ids"][batch["attention_mask"] == 1], batch["labels"][batch["labels"] >= 0]])
    assert (draws[:, own] == 1).all() and set(draws.unique().tolist()) == {0, 1, 5}
    assert draws.mean().item() == pytest.approx(1, abs=0.02) and draws.mean(dim=0).min() > 0.6


@pytest.mark.parametrize("arch", ["marian", "gru"])
@pytest.mark.parametrize("is_fast", [True, False])
def test_scores_and_gradients_are_those_of_the_weighted_softmax(arch, is_fast):
    pair = new_pair(arch).train()
    batch, weights = batch_of(pair), [weight for weight in pair.xy.parameters() if weight.requires_grad]
    counts, log_p, smoothing = token_weights(pair.xy, batch, 0.2), [], []
    for row in PAIRS[:3]:
        exact, labels = plain_log_probs(pair.xy.model, pair.xy.tokenizer, *row)
        exact = exact[:, : len(counts)]
        sampled = exact - (exact.exp() @ counts).log()[:, None]
        log_p.append(sampled[range(len(labels)), labels].sum())
        smoothing.append((sampled @ counts).sum() / counts.sum())
    expected = torch.stack(log_p + smoothing)
    with mock.patch.object(pair.xy, "fast_paths", is_fast):
        found = torch.cat(pair.xy(**batch, token_weights=counts)[:2])
    torch.testing.assert_close(found, expected)
    gradients = (torch.autograd.grad(scores.sum(), weights) for scores in (found, expected))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_a_language_model_is_sampled_too(tmp_path):
    def unmoved(share):
        lm = new_pair().lms[0].requires_grad_()
        before, args = lm.model.lm_head.weight.detach().clone(), ONE_SGD_STEP | {"lambda_xy": 0, "lambda_yx": 0}
        arguments = DualTrainingArguments(tmp_path, vocabulary_share=share, **args)
        LanguageModelTrainer(lm, arguments, train_dataset=[x for x, _ in PAIRS[:3]]).train()
        return (lm.model.lm_head.weight == before).all(dim=1).float().mean()

    assert unmoved(1) == 0 and 0.6 < unmoved(0.2) < 0.9


@pytest.mark.parametrize("is_monolingual", [False, True])
def test_a_step_moves_only_the_sampled_tokens(tmp_path, is_monolingual):
    def moved(**settings):
        pair = new_pair()
        before = pair.forward_model.lm_head.weight.detach().clone()
        if is_monolingual:
            semi_trainer(pair, tmp_path, real_share=0, final_real_share=0, **settings).train()
        else:
            train(pair, tmp_path, **settings)
        return (pair.forward_model.lm_head.weight != before).any(dim=1).float().mean()

    assert 0.2 < moved(**SAMPLED) < 0.6 < 0.99 < moved(**SAMPLED | {"vocabulary_share": 1})


def test_validation_scores_the_whole_vocabulary(tmp_path):
    shares = SAMPLED, SAMPLED | {"vocabulary_share": 1}
    trainers = (new_trainer(new_pair(), tmp_path, eval_dataset=PAIRS[:1], **settings) for settings in shares)
    sampled, whole = (trainer.evaluate()["eval_loss"] for trainer in trainers)
    assert sampled == whole


def test_methods_that_need_exact_probabilities_refuse_a_sample(tmp_path):
    with pytest.raises(InputError, match="duality term needs exact"):
        new_trainer(new_pair(), tmp_path, vocabulary_share=0.2)
    with pytest.raises(InputError, match="game needs exact"):
        semi_trainer(new_pair(), tmp_path, method="game", **SAMPLED)
    with pytest.raises(InputError, match="vocabulary_share"):
        new_trainer(new_pair(), tmp_path, **SAMPLED | {"vocabulary_share": 0})
