"""The phrase table's candidates beside the beam's, with evidence by which both kinds can be compared."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from hf_dual.decoding.rules import Evidence, Hypothesis
from hf_dual.phrases.decoder import PhraseDecoder
from hf_dual.phrases.tokens import Tokens, to_tokens

PROPOSALS = 16


def with_proposals(decoder: PhraseDecoder, source: str, beam: list[Hypothesis]) -> list[Hypothesis]:
    """The beam, and then those of the table's best that it lacks."""
    proposals = decoder.translate(source, PROPOSALS)
    lags = {one.text: one.score - proposals[0].score for one in proposals}
    candidates = beam + [Hypothesis(text) for text in lags if all(text != one.text for one in beam)]
    tokens = {one.text: to_tokens(one.text) for one in candidates}
    in_table = _expected([(tokens[text], math.exp(lag)) for text, lag in lags.items()])
    in_beam = _expected([(tokens[one.text], 1.0) for one in beam])

    def evidence(text: str) -> Evidence:
        own = _ngrams(tokens[text])
        shared = [
            sum(min(count, expected[ngram]) for ngram, count in counts.items())
            for by_length in (in_table, in_beam)
            for counts, expected in zip(own, by_length, strict=True)
        ]
        return Evidence(
            lags.get(text, 0.0), text not in lags, *decoder.log_probs(tokens[text]), len(tokens[text]), *shared
        )

    return [replace(one, evidence=evidence(one.text)) for one in candidates]


def _ngrams(tokens: Tokens) -> tuple[Counter[object], Counter[object]]:
    return Counter(tokens), Counter(pairwise(("", *tokens, "")))


def _expected(weighted: Sequence[tuple[Tokens, float]]) -> list[Counter[object]]:
    """How often a system writes each word and each two words, on average (Stahlberg et al. 2017)."""
    total, expected = sum(weight for _, weight in weighted), [Counter[object](), Counter[object]()]
    for tokens, weight in weighted:
        for sums, counts in zip(expected, _ngrams(tokens), strict=True):
            for ngram, count in counts.items():
                sums[ngram] += count * weight / total  # type: ignore[assignment]
    return expected
