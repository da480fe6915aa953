"""One direction's phrase table (Koehn et al. 2003), with guesses for the words that it lacks."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hf_dual.data.filters import UNSPACED_LETTER
from hf_dual.phrases.aligned import Link, phrase_pairs
from hf_dual.phrases.forms import Endings, Forms
from hf_dual.phrases.text_map import TextMap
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
    pairs: Sequence[tuple[Tokens, Tokens]], links: Sequence[Sequence[Link]], earlier: Mapping[str, str] | None = None
) -> dict[str, str]:
    """For each source phrase one line of tab-separated cells.

    They are its count, and then for each translation its text, its count here and its count in all.
    """
    rows, spans = phrase_pairs(pairs, links, LONGEST)
    sources, targets = (
        [" ".join(pairs[row][side][start:end]) for row, start, end in zip(rows.tolist(), *own.T.tolist(), strict=True)]
        for side, own in enumerate((spans[:, :2], spans[:, 2:]))
    )
    found, in_all, entries = defaultdict[str, dict[str, int]](dict), Counter(targets), dict(earlier or {})
    for source, target in zip(sources, targets, strict=True):
        counts = found[source]
        counts[target] = counts.get(target, 0) + 1
    for phrase, counts in found.items():
        total, old = _parsed(entries[phrase]) if phrase in entries else (0, [])
        total, before = total + sum(counts.values()), {text: count for text, _, count in old}
        for text, count, _ in old:
            counts[text] = counts.get(text, 0) + count
        best = sorted(counts, key=counts.__getitem__, reverse=True)[:_KEPT]
        cells = [f"{text}\t{counts[text]}\t{in_all.get(text, 0) + before.get(text, 0)}" for text in best]
        entries[phrase] = "\t".join([str(total), *cells])
    return entries


class PhraseTable:
    def __init__(self, entries: TextMap, sources: dict[str, int], targets: dict[str, int], endings: Endings) -> None:
        """`sources` and `targets` are the counts of all known words. Those of monolingual text are among the latter."""
        self.entries, self.sources, self.targets, self.endings = entries, sources, targets, endings
        self.forms, self.target_forms = Forms(sources), Forms(targets)
        self.is_spaced = not any(map(UNSPACED_LETTER.match, heapq.nlargest(20, targets, key=targets.__getitem__)))

    @classmethod
    def of(cls, entries: dict[str, str], targets: dict[str, int]) -> "PhraseTable":
        """Its words are kept in order, so that opening it need not sort them."""
        words = {word: _parsed(entries[word]) for word in sorted((w for w in entries if " " not in w), key=str.lower)}
        endings = Endings.of((word, own[0][0]) for word, (count, own) in words.items() if count <= _RARE)
        sources = {word: count for word, (count, _) in words.items()}
        return cls(TextMap.of(entries), sources, {w: targets[w] for w in sorted(targets, key=str.lower)}, endings)

    def options(self, source: Tokens) -> list[Option]:
        """A single word always has one."""
        if len(source) > 1:
            return self._known(" ".join(source))
        (word,) = source
        copy = (word.lstrip(GLUE),) if self.is_spaced and word.lstrip(GLUE)[:1].isalnum() else source
        if any(map(str.isdigit, word)) and not self._is_spelt_with_digits(word):
            return [(copy, Features(words=1))]
        known = self._known(word)
        count = self.forms.counts.get(word, 0)
        if count > _RARE:
            return known
        guesses = [option for form in self.forms.of(word)[:3] if count <= 3 for option in self._guessed(form, 4)]
        options = known + guesses
        if not known:
            options = [(copy, Features(words=1, copies=1)), *(guesses or self._as_compound(word))]
        return [
            (
                target,
                Features(*features[:-1], self.endings.affinity(word, target[-1])),
            )
            for target, features in options + self._inflected(options)
        ]

    def _is_spelt_with_digits(self, word: str) -> bool:
        """As in a language that writes a sound with 7, where the corpus mostly translates it without any."""
        _, translations = _parsed(self.entries.get(word) or "0")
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

    def _known(self, phrase: str) -> list[Option]:
        if not (line := self.entries.get(phrase)):
            return []
        (total, translations), options = _parsed(line), []
        for text, count, in_all in translations:
            target, discounted = tuple(text.split(" ")), count - _DISCOUNTS[min(count, 3)]
            scores = math.log(discounted / total), math.log(discounted / in_all)
            options.append((target, Features(*scores, count == 1, 1, len(target))))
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
    return int(total), [*zip(cells[::3], map(int, cells[1::3]), map(int, cells[2::3]), strict=True)]
