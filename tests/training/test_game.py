import math
from collections import Counter
from itertools import product

import pytest
import torch
from builders import ENGLISH, PAIRS, new_pair, plain_lm_log_p, plain_log_p, semi_trainer

from hf_dual import losses
from hf_dual.training.back_translation import BackTranslator

pytestmark = pytest.mark.slow

SENTENCE, A = "dog", 0.3


@pytest.fixture
def toy():
    """x→y knows two words and says at most two, so a sentence has seven translations."""
    pair = new_pair().eval()
    words = [pair.xy.tokenizer(word, add_special_tokens=False).input_ids[0] for word in ("Hund", "der")]
    with torch.no_grad():
        pair.forward_model.final_logits_bias[0, :-1] = -100
        pair.forward_model.final_logits_bias[0, [0, *words]] = torch.tensor([-0.5, 0.3, 0.0])
    pair.xy.max_length = 4
    return pair, [[*ids, 0] for length in range(3) for ids in product(words, repeat=length)]


def log_probability(pair, ids):
    """From the model's own `forward`. After two words EOS is forced, and so has a probability of 1."""
    inputs = pair.xy.tokenizer(SENTENCE, return_tensors="pt")
    logits = pair.forward_model(**inputs, decoder_input_ids=torch.tensor([[*pair.xy.prompt, *ids[:-1]]])).logits
    return logits[0].log_softmax(-1)[range(len(ids)), ids][:2].sum()


def gradient(loss, module):
    parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
    parts = torch.autograd.grad(loss, parameters, retain_graph=True, materialize_grads=True)
    return torch.cat([part.flatten() for part in parts])


def test_samples_follow_the_models_distribution_whatever_their_batch(toy):
    pair, translations = toy
    sources, seeds = pair.xy.encode_sources([SENTENCE] * 3000), [(number,) for number in range(3000)]
    samples = pair.xy.engine.sample(sources, seeds, 1.0)
    counts = Counter(map(tuple, samples))
    expected = [log_probability(pair, ids).exp().item() for ids in translations]
    assert sum(expected) == pytest.approx(1)
    assert [counts[tuple(ids)] / 3000 for ids in translations] == pytest.approx(expected, abs=0.025)
    assert pair.xy.engine.sample(sources[:9], seeds[8::-1], 1.0) == samples[8::-1]


def test_long_samples_are_drawn_again_to_their_end():
    direction = new_pair().xy
    direction.model.generation_config.forced_eos_token_id = 0  # as OPUS-MT has
    sources = direction.encode_sources(ENGLISH[:3])
    samples = direction.engine.sample(sources, [(0,), (1,), (2,)], 1.0)
    assert [len(ids) for ids in samples] == [3 * len(ids) + 10 for ids in sources] and {ids[-1] for ids in samples} == {
        0
    }


@pytest.mark.parametrize(
    ("k", "sentences", "paper"), [(2, 1, False), (1, 2, False), (1, 1, True)], ids=["K=2", "K=1", "as published"]
)
def test_the_expected_update_is_the_exact_gradient_of_the_expected_reward(k, sentences, paper, toy, tmp_path):
    pair, translations = toy
    log_ps = [log_probability(pair, ids) for ids in translations]
    expected_reward = 0
    for ids, log_p in zip(translations, log_ps, strict=True):
        text = pair.xy.tokenizer.decode(ids, skip_special_tokens=True)
        lm, reconstruction = plain_lm_log_p(pair.lms[1], text), plain_log_p(pair.yx, text, SENTENCE)
        if not paper:
            m_tokens, s_tokens = (len(pair.xy.tokenizer(words).input_ids) for words in (text, SENTENCE))
            lm, reconstruction = lm / m_tokens * max(1, s_tokens / (2 * m_tokens)), reconstruction / s_tokens
        expected_reward += log_p.exp() * (A * lm + (1 - A) * reconstruction)

    options = {"method": "game", "num_samples": k, "lm_reward_weight": A, "paper_update": paper}
    trainer = semi_trainer(pair, tmp_path, **options)
    author, expected_loss = BackTranslator(pair, pair.xy, trainer.args), 0
    for draws in product(range(len(translations)), repeat=k * sentences):
        drawn = [[translations[draw] for draw in draws[start : start + k]] for start in range(0, len(draws), k)]
        examples, _ = author.weigh(author.rollouts([SENTENCE] * sentences, drawn))
        chance = math.prod(log_ps[draw].exp().item() for draw in draws)
        expected_loss += chance * trainer.compute_loss(pair, trainer.collate_synthetic(examples))

    # The reconstructor's loss is of whole sentences, as in the paper, and so |s| times that of a per-token reward.
    for model, scale in ((pair.xy, 1), (pair.yx, 1 if paper else s_tokens)):
        exact = gradient(expected_reward, model)
        assert (gradient(-expected_loss, model) - scale * exact).norm() < 2e-3 * scale * exact.norm()


def test_the_baseline_by_hand():
    assert losses.advantage(torch.tensor([[-1.0, -2.0, -6.0], [-0.1] * 3])).tolist() == [[3, 1.5, -4.5], [0, 0, 0]]
    assert losses.advantage(torch.tensor([[-1.0], [-2.0], [-6.0]])).tolist() == [[3], [1.5], [-4.5]]
    assert losses.advantage(torch.tensor([[-1.0]])).tolist() == [[0]]


def test_rewards_favour_neither_empty_nor_short_output(trained, tmp_path):
    x, y = max(PAIRS[:20], key=lambda pair: len(pair[1]))
    drawn = trained.xy.encode_targets([y, " ".join(y.split()[:2]), ""])

    def rewarded(**options):
        author = BackTranslator(
            trained, trained.xy, semi_trainer(trained, tmp_path, method="game", num_samples=3, **options).args
        )
        (((examples, _),), _) = author.weigh(author.rollouts([x], [drawn]))
        return max(examples, key=lambda example: example.reward).target

    assert rewarded() == rewarded(lm_reward_weight=1) == rewarded(lm_reward_weight=0) == drawn[0]
    assert rewarded(lm_reward_weight=1, paper_update=True) == drawn[2]  # the fault that this guards against


@pytest.mark.parametrize("paper", [False, True])
@pytest.mark.parametrize(
    ("options", "eos_bias"),
    [
        ({"num_samples": 1}, 0),
        ({"num_samples": 3, "back_translation": "greedy"}, 0),
        ({}, 100),
        ({"generation_batch_size": 1}, -100),
    ],
    ids=["K=1", "identical", "empty", "endless"],
)
def test_degenerate_samples_leave_every_weight_finite(options, eos_bias, paper, trained, tmp_path):
    before = trained.backward_model.lm_head.weight.clone()
    for model in (trained.forward_model, trained.backward_model):
        model.final_logits_bias[0, 0] = eos_bias
    options = options | {
        "method": "game",
        "paper_update": paper,
        "optim": "adamw_torch",
        "max_steps": 3,
        "real_share": 0,
    }
    semi_trainer(trained, tmp_path, **options).train()
    assert all(parameter.isfinite().all() for parameter in trained.parameters())
    assert not torch.equal(trained.backward_model.lm_head.weight, before)
