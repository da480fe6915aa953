"""One direction's phrase table (Koehn et al. 2003), with guesses for the words that it lacks."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from hf_dual.data.filters import UNSPACED_LETTER
from hf_dual.data.mixing import chunks
from hf_dual.phrases.aligned import Link, Span, consistent_spans
from hf_dual.phrases.forms import Endings, Forms
from hf_dual.phrases.tokens import GLUE, Tokens

LONGEST = 4  # words on either side of a phrase
_KEPT = 12  # translations of each
_RARE = 20  # a word that has been seen more often has shown the forms of its translations
_INFLECTED, _FORMS = 3, 8  # translations of a rare word that get other endings, and how many each gets
_DISCOUNTS = 0.0, 0.9, 1.2, 1.4  # of a count of 0, 1, 2 and more; most phrases are seen once, and are chance


class Features(NamedTuple):
    """Of a phrase, or their sums over a translation."""

    forward: float = 0  # log P(target | source)
    reverse: float = 0
    once: float = 0  # whether it was seen only once
    phrases: float = 1
    words: float = 0
    guesses: float = 0  # whether it is that of another form of the word, or of a part
    copies: float = 0
    inflections: float = 0  # whether its last word has been given another ending
    endings: float = 0  # for a rare word, how well its ending and that of its translation go together


Option = tuple[Tokens, Features]


def count_phrases(
    pairs: Sequence[tuple[Tokens, Tokens]], links: Sequence[Sequence[Link]], earlier: dict[str, str] | None = None
) -> dict[str, str]:
    """For each source phrase one line of tab-separated cells, which loads many times faster than nested lists would.

    They are its count, and then for each translation its text, its count here and its count in all.
    """
    counts, target_counts = defaultdict[str, Counter[str]](Counter), Counter[str]()
    for (source, target), own in zip(pairs, links, strict=True):
        for span in _spans(own, len(source), len(target)):
            phrase = " ".join(target[span.y_start : span.y_end])
            counts[" ".join(source[span.x_start : span.x_end])][phrase] += 1
            target_counts[phrase] += 1

    entries = dict(earlier or {})
    for phrase, targets in counts.items():
        total, old = _parsed(entries.get(phrase, "0"))
        total, before = total + targets.total(), {text: in_all for text, _, in_all in old}
        targets.update({text: count for text, count, _ in old})
        cells = (
            f"{text}\t{count}\t{target_counts[text] + before.get(text, 0)}"
            for text, count in targets.most_common(_KEPT)
        )
        entries[phrase] = "\t".join([str(total), *cells])
    return entries


class PhraseTable:
    def __init__(self, entries: dict[str, str], targets: dict[str, int]) -> None:
        """`targets` are the counts of all known words of the target language, also those of monolingual text."""
        self.entries, self.target_forms = entries, Forms(targets)
        self.is_spaced = not any(UNSPACED_LETTER.match(word) for word, _ in Counter(targets).most_common(20))
        self.forms = Forms({word: int(line.partition("\t")[0]) for word, line in entries.items() if " " not in word})

    def options(self, source: Tokens) -> list[Option]:
        """A single word always has one."""
        word = " ".join(source)
        copy = (word.lstrip(GLUE),) if self.is_spaced and word.lstrip(GLUE)[:1].isalnum() else source
        if len(source) == 1 and any(map(str.isdigit, word)) and not self._is_spelt_with_digits(word):
            return [(copy, Features(words=1))]
        known = self._known(word)
        count = self.forms.counts.get(word, 0)
        if len(source) > 1 or count > _RARE:
            return known
        guesses = [option for form in self.forms.of(word)[:3] if count <= 3 for option in self._guessed(form, 4)]
        options = known + guesses
        if not known:
            options = [(copy, Features(words=1, copies=1)), *(guesses or self._as_compound(word))]
        return [
            (target, features._replace(endings=self._endings.affinity(word, target[-1])))
            for target, features in options + self._inflected(options)
        ]

    def _is_spelt_with_digits(self, word: str) -> bool:
        """As in a language that writes a sound with 7, where the corpus mostly translates it without any."""
        _, translations = _parsed(self.entries.get(word, "0"))
        return any(map(str.islower, word)) and bool(translations) and not any(map(str.isdigit, translations[0][0]))

    def _inflected(self, options: list[Option]) -> list[Option]:
        """The best few with other endings, among which the n-gram models choose (Huck et al. 2017)."""
        seen, inflected = {target for target, _ in options}, []
        for target, features in sorted(options, key=lambda option: -option[1].forward - option[1].reverse)[:_INFLECTED]:
            for form in self.target_forms.of(target[-1])[:_FORMS]:
                if (changed := (*target[:-1], form)) not in seen:
                    seen.add(changed)
                    inflected.append((changed, features._replace(inflections=1)))
        return inflected

    @cached_property
    def _endings(self) -> Endings:
        rare = (word for word, count in self.forms.counts.items() if count <= _RARE)
        return Endings((word, text) for word in rare for text, _, _ in _parsed(self.entries[word])[1][:1])

    def _known(self, phrase: str) -> list[Option]:
        total, translations = _parsed(self.entries.get(phrase, "0"))
        options = []
        for text, count, in_all in translations:
            target, discounted = tuple(text.split(" ")), count - _DISCOUNTS[min(count, 3)]
            scores = math.log(discounted / total), math.log(discounted / in_all)
            options.append((target, Features(*scores, once=count == 1, words=len(target))))
        return options

    def _guessed(self, form: str, most: int) -> list[Option]:
        return [(target, features._replace(guesses=1)) for target, features in self._known(form)[:most]]

    def _as_compound(self, word: str) -> list[Option]:
        """The translations of its two parts, in either order."""
        if not (parts := self.forms.parts(word)):
            return []
        return [
            (target, Features(*(a + b for a, b in zip(first, other, strict=True))))
            for start, first in self._guessed(parts[0], 3)
            for end, other in self._guessed(parts[1], 3)
            for target in (start + end, end + start)
        ]


def _parsed(line: str) -> tuple[int, list[tuple[str, int, int]]]:
    total, *cells = line.split("\t")
    return int(total), [(text, int(count), int(in_all)) for text, count, in_all in chunks(cells, 3)]


def _spans(links: Sequence[Link], x_length: int, y_length: int) -> list[Span]:
    """The short phrase pairs, each also with the unaligned words beside it."""
    aligned_x, aligned_y = {i for i, _ in links}, {j for _, j in links}
    spans = [
        Span(*x, *y)
        for span in consistent_spans(links, LONGEST)
        for x in _widened(span.x_start, span.x_end, aligned_x, x_length)
        for y in _widened(span.y_start, span.y_end, aligned_y, y_length)
    ]
    return sorted(spans, key=lambda span: (*span[:2], -span.y_start, span.y_end))


def _widened(start: int, end: int, aligned: set[int], length: int) -> list[tuple[int, int]]:
    starts = [start, *takewhile(lambda word: word not in aligned, range(start - 1, max(end - LONGEST, 0) - 1, -1))]
    ends = [end, *takewhile(lambda stop: stop - 1 not in aligned, range(end + 1, min(start + LONGEST, length) + 1))]
    return [(first, stop) for first in starts for stop in ends if stop - first <= LONGEST]
