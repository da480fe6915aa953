"""The words of a script without spaces, by a unigram model that is learnt from the text.

A stretch of letters is a word if it is common enough, or if ICU's dictionaries take it for one. So rare words stay
whole where there is a dictionary, and a language without one still gets its common words.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Self

import regex

from hf_dual.data.filters import UNSPACED_LETTER
from hf_dual.data.word_boundaries import word_boundaries
from hf_dual.data.words import Words, split_words

_LETTER = regex.compile(rf"\s*(?=\p{{L}}){UNSPACED_LETTER.pattern}")
# Elsewhere ICU would take a whole run of letters for one word. In Tibetan a run is one syllable.
_KNOWN_TO_ICU = regex.compile(r"\s*[\p{Han}\u3040-\u30ff\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]")
_LONGEST = 8  # letters of a word, each with its marks
_ROUNDS, _LEARNT_FROM = 3, 5000  # of EM, and the sentences that it reads
_COMMON = 0.27  # times the root of the number of sentences: the count that makes a stretch a word


class Segmenter:
    """By the `counts` of words. If none of them has several letters, as in release 0.5, each letter is a word."""

    def __init__(self, counts: Mapping[str, int]) -> None:
        self.counts = {word: count for word, count in counts.items() if not word.isascii() and _LETTER.match(word)}
        self.has_words = any(len(split_words(word)) > 1 for word in self.counts)
        self._unseen = -math.log(2 * sum(self.counts.values()) + 2)
        self._log_probs = {word: math.log(2 * count) + self._unseen for word, count in self.counts.items()}

    @classmethod
    def learnt(cls, sentences: Sequence[str]) -> Self:
        sentences = [text for text in sentences[:_LEARNT_FROM] if UNSPACED_LETTER.search(text)]
        runs = [run for text in sentences for run in _runs(split_words(text)) if _LETTER.match(run[0])]
        runs = [[run[0].lstrip(), *run[1:]] for run in runs]
        stretches = Counter(
            "".join(run[start:end])
            for run in runs
            for start in range(len(run))
            for end in range(start + 1, min(len(run), start + _LONGEST) + 1)
        )
        least = max(3, _COMMON * math.sqrt(len(sentences)))
        segmenter = cls({stretch: count for stretch, count in stretches.items() if count >= least})
        for _ in range(_ROUNDS):
            counts = Counter(word for run in runs for word in segmenter._joined(run))
            segmenter = cls({word: count for word, count in counts.items() if count >= least})
        return cls(counts)

    @classmethod
    def of(cls, sentences: Iterable[Words]) -> Self:
        """That of text which has been split."""
        return cls(Counter(word.lstrip() for words in sentences for word in words))

    def split(self, text: str) -> Words:
        """As `split_words`, with the letters of each word joined."""
        if not (self.has_words and UNSPACED_LETTER.search(text)):
            return split_words(text)
        return [word for run in _runs(split_words(text)) for word in (self._joined(run) if run[1:] else run)]

    def _joined(self, letters: Words) -> Words:
        """The likeliest words of one run. Only its first letter may have a space before it."""
        text, space = "".join(letters), len(letters[0]) - len(letters[0].lstrip())
        edges = [space, *accumulate(map(len, letters))]
        in_dictionary = set(pairwise(sorted(word_boundaries(text)))) if _KNOWN_TO_ICU.match(text) else ()
        best = [(0.0, 0)]  # up to each edge: the log-probability, and the edge at which the last word starts
        for end in range(1, len(edges)):
            paths = [(best[-1][0] + 2 * self._unseen, end - 1)]
            for start in range(max(0, end - _LONGEST), end):
                log_p = self._log_probs.get(text[edges[start] : edges[end]])
                if log_p is not None or (edges[start], edges[end]) in in_dictionary:
                    paths.append((best[start][0] + (self._unseen if log_p is None else log_p), start))
            best.append(max(paths))
        cuts = [len(letters)]
        while cuts[-1]:
            cuts.append(best[cuts[-1]][1])
        return ["".join(letters[start:end]) for start, end in pairwise(cuts[::-1])]


def _runs(words: Words) -> Iterator[Words]:
    """Letters of a script without spaces that stand together. Any other word is a run by itself."""
    run, is_open = list[str](), False
    for word in words:
        is_letter = bool(_LETTER.match(word))
        if run and not (is_open and is_letter and not word[0].isspace()):
            yield run
            run = []
        run.append(word)
        is_open = is_letter
    if run:
        yield run
