"""An n-gram language model with interpolated Kneser-Ney smoothing (Chen and Goodman 1998), in arrays.

Each n-gram is an entry. Its key holds the entry of its context and the id of its last token, and the keys are sorted.
Entry 0 is the empty context, and the entry of a single token is its id.
"""

from collections.abc import Iterable, Sequence
from itertools import chain, count, repeat
from typing import NamedTuple

import numpy as np

from hf_dual.phrases.tokens import Tokens

EDGE = "\n"  # the token before a sentence's first and after its last
UNKNOWN, START = 1, 2  # ids: of any token that has never been seen, and of the edge. 0 is padding
BITS = 32  # of a key that hold the token


class NgramModel(NamedTuple):
    ids: dict[str, int]
    keys: np.ndarray
    log_probs: np.ndarray
    shorter: np.ndarray  # the entry of each without its first token
    backoffs: np.ndarray  # of all but the longest n-grams, which are no contexts

    def encode(self, sentences: Sequence[Tokens]) -> np.ndarray:
        """One padded row of ids for each."""
        lengths = np.fromiter(map(len, sentences), np.int64, len(sentences))
        rows = np.zeros((len(lengths), lengths.max(initial=0)), np.int64)
        ids = map(self.ids.get, chain.from_iterable(sentences), repeat(UNKNOWN))
        rows[np.arange(rows.shape[1]) < lengths[:, None]] = np.fromiter(ids, np.int64)
        return rows

    def advance(self, contexts: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log-probability of each row after its context, and the context that it leaves."""
        totals, contexts = np.zeros(len(rows)), contexts.astype(np.int64)
        for tokens in rows.T:
            if not len(going := np.flatnonzero(tokens)):
                break
            wanted, inverse = np.unique(contexts[going] << BITS | tokens[going], return_inverse=True)
            log_probs, entries = self._look_up(wanted)
            totals[going] += log_probs[inverse]
            contexts[going] = np.where(entries < len(self.backoffs), entries, self.shorter[entries])[inverse]
        return totals, contexts

    def score(self, sentences: Sequence[Tokens]) -> np.ndarray:
        return self.advance(np.full(len(sentences), START), self.encode([(*own, EDGE) for own in sentences]))[0]

    def _look_up(self, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each key, its log-probability and the longest n-gram that it ends with."""
        totals, entries, waiting = np.zeros(len(wanted)), np.empty_like(wanted), np.arange(len(wanted))
        while len(waiting):
            entries[waiting] = found = np.minimum(self.keys.searchsorted(wanted), len(self.keys) - 1)
            is_unseen = self.keys[found] != wanted
            waiting, contexts, tokens = waiting[is_unseen], wanted[is_unseen] >> BITS, wanted[is_unseen] % 2**BITS
            totals[waiting] += self.backoffs[contexts]
            wanted = self.shorter[contexts].astype(np.int64) << BITS | tokens
        return totals + self.log_probs[entries], entries


def numbered(tokens: Iterable[str]) -> dict[str, int]:
    """The ids of the distinct tokens, and of the edge."""
    return dict(zip(dict.fromkeys(chain([EDGE], tokens)), count(START)))


def train_ngrams(sentences: Sequence[Tokens], order: int) -> NgramModel:
    ids, lengths = numbered(chain.from_iterable(sentences)), np.array([len(own) + 2 for own in sentences])
    text = np.fromiter((ids[token] for own in sentences for token in (EDGE, *own, EDGE)), np.int64)
    places = np.arange(len(text)) - np.repeat(lengths.cumsum() - lengths, lengths)
    singles = np.arange(len(ids) + START)
    keys, shorter, counts, ending = [singles], [0 * singles], [0 * singles], text  # `ending` is an entry for each place
    for length in range(2, order + 1):
        ends = np.flatnonzero(places >= length - 1)
        own, firsts, inverse, seen = np.unique(ending[ends - 1] << BITS | text[ends], True, True, True)
        shorter.append(ending[ends[firsts]])
        counts.append(seen if length == order else seen * (places[ends[firsts]] == length - 1))
        ending = np.zeros_like(text)
        ending[ends] = inverse + sum(map(len, keys))
        keys.append(own)
    bounds = np.cumsum([UNKNOWN, len(singles) - UNKNOWN, *map(len, keys[1:])])
    all_keys, all_shorter, all_counts = (np.concatenate(parts) for parts in (keys, shorter, counts))
    # A shorter n-gram counts the different tokens that come before it, unless it starts a sentence.
    all_counts += np.bincount(all_shorter[len(singles) :], minlength=len(all_keys))

    probabilities, backoffs = np.full(len(all_keys), 1 / (len(ids) + 1)), np.ones(bounds[-2])
    for level in map(slice, bounds, bounds[1:]):
        contexts, seen = all_keys[level] >> BITS, all_counts[level]
        discounts = _discounts(seen)[np.minimum(seen, 3)]
        totals, freed = (np.bincount(contexts, values)[contexts] for values in (seen, discounts))
        probabilities[level] = (seen - discounts + freed * probabilities[all_shorter[level]]) / totals
        backoffs[contexts] = freed / totals
    log_probs, log_backoffs = (np.log(values).astype(np.float32) for values in (probabilities, backoffs))
    return NgramModel(ids, all_keys, log_probs, all_shorter.astype(np.int32), log_backoffs)


def _discounts(counts: np.ndarray) -> np.ndarray:
    """What a count of 0, 1, 2, and 3 or more gives up. They follow from how many counts are small."""
    n = np.bincount(np.minimum(counts, 5), minlength=5) + 1
    y = n[1] / (n[1] + 2 * n[2])
    return np.array([0.0, *(min(max(k - (k + 1) * y * n[k + 1] / n[k], 0.1), k - 0.05) for k in (1, 2, 3))])
