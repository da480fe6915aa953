"""Where candidates come from: a direction's beam search, and its phrase table."""

import math
from collections.abc import Sequence

import numpy as np

from hf_dual.decoding.candidates import FORWARD, TABLE_FEATURES, Candidate, NBestLists
from hf_dual.models.base import BaseDirection, BeamHypothesis
from hf_dual.phrases.decoder import PhraseDecoder
from hf_dual.phrases.ngrams import EDGE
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


def from_table(table: PhraseDecoder, rows: Sequence[tuple[str, list[str]]]) -> list[dict[str, dict[str, float]]]:
    """For each source and its beam: those texts and the table's best, with the features that compare both kinds."""
    texts, tokens, lags, is_in_beam = list[tuple[int, str]](), list[Tokens](), list[float](), list[bool]()
    translated = table.translate([source for source, _ in rows], TABLE_CANDIDATES)
    for number, ((_, beam), found) in enumerate(zip(rows, translated, strict=True)):
        proposed = {translation.text: translation for translation in found}
        for text in dict.fromkeys([*beam, *proposed]):
            texts.append((number, text))
            tokens.append(proposed[text].tokens if text in proposed else to_tokens(text, table.segmenters[1]))
            lags.append(proposed[text].score - found[0].score if text in proposed else -math.inf)
            is_in_beam.append(text in beam)
    is_absent, owners = np.isinf(lags), np.array([number for number, _ in texts], np.int64)
    shared = _shared_ngrams(tokens, owners, [np.exp(lags), np.array(is_in_beam, float)])
    columns = np.where(is_absent, 0, lags), is_absent, *table.log_probs(tokens), [*map(len, tokens)], *shared
    features: list[dict[str, dict[str, float]]] = [{} for _ in rows]
    for (number, text), values in zip(texts, np.array(columns).T.tolist(), strict=True):
        features[number][text] = dict(zip(TABLE_FEATURES, values, strict=True))
    return features


def _shared_ngrams(candidates: list[Tokens], owners: np.ndarray, systems: list[np.ndarray]) -> list[np.ndarray]:
    """For each system, how many of a candidate's words and bigrams it writes too, on average (Stahlberg et al. 2017).

    A system is a weight for each candidate, and `owners` has each candidate's sentence.
    """
    ids = {EDGE: 0}
    text = np.array([ids.setdefault(token, len(ids)) for tokens in candidates for token in (*tokens, EDGE)], np.int64)
    holders = np.repeat(np.arange(len(candidates)), [len(tokens) + 1 for tokens in candidates])
    words, tallies = owners[holders] * len(ids) + text, []
    for keys, held_by in ((words[text > 0], holders[text > 0]), (words * len(ids) + np.roll(text, 1), holders)):
        ngrams = np.unique(keys, return_inverse=True)[1]
        both, counts = np.unique(ngrams * len(candidates) + held_by, return_counts=True)
        tallies.append((*np.divmod(both, len(candidates)), counts))
    shares = [weights / np.maximum(np.bincount(owners, weights), 1)[owners] for weights in systems]
    return [
        np.bincount(holder, np.minimum(counts, np.bincount(ngram, counts * own[holder])[ngram]), len(candidates))
        for own in shares
        for ngram, holder, counts in tallies
    ]
