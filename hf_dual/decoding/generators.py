"""Where candidates come from: a direction's beam search, and its phrase table."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from hf_dual.decoding.candidates import FORWARD, TABLE_FEATURES, Candidate, NBestLists
from hf_dual.models.base import BaseDirection, BeamHypothesis
from hf_dual.phrases.decoder import PhraseDecoder
from hf_dual.phrases.tokens import Tokens, to_tokens

TABLE_CANDIDATES = 16


def from_beams(direction: BaseDirection, beams: list[list[BeamHypothesis]]) -> NBestLists:
    """The distinct texts of each beam. A score is of the text's own tokens, so the search's holds only for those."""
    texts = direction.decode([ids for beam in beams for ids, _ in beam])
    entries, lists = zip(texts, direction.encode_targets(texts), strict=True), []
    for beam in beams:
        distinct: dict[str, Candidate] = {}
        for (ids, log_p), (text, own_ids) in zip(beam, entries, strict=False):
            features = {FORWARD: log_p} if log_p is not None and ids == own_ids else {}
            distinct.setdefault(text, Candidate(text, features, beam_rank=len(distinct) + 1))
        lists.append(list(distinct.values()))
    return lists


def from_table(table: PhraseDecoder, source: str, beam: list[str]) -> dict[str, dict[str, float]]:
    """The texts of the `beam` and the table's best, each with the features by which both kinds can be compared."""
    found = table.translate(source, TABLE_CANDIDATES)
    lags = {translation.text: translation.score - found[0].score for translation in found}
    tokens = {text: to_tokens(text) for text in (*beam, *lags)}
    in_table = _expected([(tokens[text], math.exp(lag)) for text, lag in lags.items()])
    in_beam = _expected([(tokens[text], 1.0) for text in beam])

    def features(text: str) -> dict[str, float]:
        own = _ngrams(tokens[text])
        shared = [
            sum(min(count, expected[ngram]) for ngram, count in counts.items())
            for by_length in (in_table, in_beam)
            for counts, expected in zip(own, by_length, strict=True)
        ]
        values = lags.get(text, 0.0), text not in lags, *table.log_probs(tokens[text]), len(tokens[text]), *shared
        return dict(zip(TABLE_FEATURES, values, strict=True))

    return {text: features(text) for text in tokens}


def _ngrams(tokens: Tokens) -> tuple[Counter[object], Counter[object]]:
    return Counter(tokens), Counter(pairwise(("", *tokens, "")))


def _expected(weighted: Sequence[tuple[Tokens, float]]) -> list[Counter[object]]:
    """How often a system writes each word and each bigram, on average (Stahlberg et al. 2017)."""
    total, expected = sum(weight for _, weight in weighted), [Counter[object](), Counter[object]()]
    for tokens, weight in weighted:
        for sums, counts in zip(expected, _ngrams(tokens), strict=True):
            for ngram, count in counts.items():
                sums[ngram] += count * weight / total  # type: ignore[assignment]
    return expected
