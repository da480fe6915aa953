"""The tuned beam search of a stock Marian against transformers' `generate`."""

from unittest import mock

import pytest
import torch
from builders import ENGLISH, new_pair

from hf_dual.models import engine as search
from hf_dual.models.base import Example


@pytest.fixture
def own_searches(monkeypatch):
    calls, search_marian = [], search.search_marian
    monkeypatch.setattr(search, "search_marian", lambda *args: calls.append(1) or search_marian(*args))
    return calls


def assert_as_generate(direction, size, sentences=ENGLISH[:24], **options):
    sources = direction.encode_sources(sentences)
    with direction.generating(**options):
        tuned = direction.engine.search(sources, size)
        with mock.patch.object(direction, "fast_paths", False):
            plain = direction.engine.search(sources, size)
    assert [[one.ids for one in beam] for beam in tuned] == [[one.ids for one in beam] for beam in plain]
    return [(Example(source, ids), log_p) for source, beam in zip(sources, tuned, strict=True) for ids, log_p in beam]


@pytest.mark.parametrize("size", [2, 12])
@pytest.mark.parametrize(
    "options",
    [{}, {"length_penalty": 0.0}, {"length_penalty": 2.0}, {"early_stopping": True}, {"max_new_tokens": 5}],
    ids=str,
)
def test_it_finds_the_same_hypotheses_and_their_true_scores(trained, size, options, own_searches):
    examples, scores = zip(*assert_as_generate(trained.xy, size, **options), strict=True)
    assert own_searches and scores == pytest.approx(trained.xy.score_examples(examples), abs=1e-3)


def test_a_model_that_never_ends_is_cut_at_each_sentences_own_limit(own_searches):
    direction = new_pair().xy
    direction.model.final_logits_bias[0] += 200 + torch.randn(direction.vocab_size, generator=torch.manual_seed(0))
    direction.model.final_logits_bias[0, direction.eos] = 150
    found = assert_as_generate(direction, 3, ["A", ENGLISH[0]])
    assert own_searches and all(len(ids) == direction.length_limit(source) for (source, ids), _ in found)


@pytest.mark.parametrize(
    "options",
    [{"early_stopping": "never"}, {"bad_words_ids": [[5]]}, {"renormalize_logits": True}, {"forced_eos_token_id": 0}],
    ids=str,
)
def test_settings_that_it_does_not_follow_are_left_to_generate(trained, options, own_searches):
    assert_as_generate(trained.xy, 3, ENGLISH[:4], **options)
    assert not own_searches


def test_a_model_that_gives_nan_is_left_to_generate(trained):
    trained.forward_model.final_logits_bias[0, 3] = torch.nan
    assert len(assert_as_generate(trained.xy, 3, ENGLISH[:2])) == 6
