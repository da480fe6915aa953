"""One direction's phrase table (Koehn et al. 2003), with guesses for the words that it lacks."""

import math
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from os.path import commonprefix
from typing import NamedTuple

from hf_dual.phrases.bank import Span
from hf_dual.phrases.links import Link
from hf_dual.phrases.ngrams import kneser_ney_discounts
from hf_dual.phrases.tokens import Tokens, capitalised

LONGEST = 4  # words on either side of a phrase
_KEPT = 12  # translations of each
_LEAST_STEM, _LONGEST_ENDING = 4, 3  # letters of two forms of a word


class Features(NamedTuple):
    """Of a phrase, or their sums over a translation."""

    forward: float = 0  # log P(target | source)
    reverse: float = 0
    forward_words: float = 0  # the same, word by word
    reverse_words: float = 0
    once: float = 0  # whether it was seen only once
    phrases: float = 1
    words: float = 0
    guesses: float = 0  # whether it is that of another form of the word, or of a part
    copies: float = 0


Option = tuple[Tokens, Features]


class PhraseTable:
    def __init__(self, pairs: Sequence[tuple[Tokens, Tokens]], links: Sequence[Sequence[Link]]) -> None:
        self.counts: defaultdict[Tokens, Counter[Tokens]] = defaultdict(Counter)
        self.target_counts, self.word_links = Counter[Tokens](), Counter[tuple[str, str]]()
        for (source, target), own in zip(pairs, links, strict=True):
            for span in _spans(own, len(source), len(target)):
                phrase = target[span.y_start : span.y_end]
                self.counts[source[span.x_start : span.x_end]][phrase] += 1
                self.target_counts[phrase] += 1
            self.word_links.update((source[i], target[j]) for i, j in own)
            linked_source, linked_target = {i for i, _ in own}, {j for _, j in own}
            self.word_links.update((word, "") for i, word in enumerate(source) if i not in linked_source)
            self.word_links.update(("", word) for j, word in enumerate(target) if j not in linked_target)
        self.source_words, self.target_words = Counter[str](), Counter[str]()
        for (source_word, target_word), count in self.word_links.items():
            self.source_words[source_word] += count
            self.target_words[target_word] += count
        self.discounts = kneser_ney_discounts(count for targets in self.counts.values() for count in targets.values())
        self.forms = sorted((phrase[0].lower(), phrase[0]) for phrase in self.counts if len(phrase) == 1)

    def options(self, source: Tokens) -> list[Option]:
        """A single word always has one."""
        known = self._known(source)
        if len(source) > 1 or (known and self.source_words[source[0]] > 2):
            return known
        word = source[0]
        if any(character.isdigit() for character in word):
            return [(source, Features(words=1))]
        guesses = [option for form in self._other_forms(word) for option in self._guessed(form, 4)]
        if known:
            return known + guesses
        return [(source, Features(words=1, copies=1)), *(guesses or self._compounds(word))]

    def _known(self, source: Tokens) -> list[Option]:
        targets = self.counts.get(source) or Counter()
        total, options = targets.total(), []
        for target, count in targets.most_common(_KEPT):
            discounted = count - self.discounts[min(count, 3)]
            features = Features(
                forward=math.log(discounted / total),
                reverse=math.log(discounted / self.target_counts[target]),
                forward_words=sum(self._word_score(source, word, is_forward=True) for word in target),
                reverse_words=sum(self._word_score(target, word, is_forward=False) for word in source),
                once=count == 1,
                words=len(target),
            )
            options.append((target, features))
        return options

    def _word_score(self, given: Tokens, word: str, is_forward: bool) -> float:
        """The log-probability of a word under the one of the other side, or none, that explains it best."""
        totals = self.source_words if is_forward else self.target_words
        counts = (self.word_links.get((other, word) if is_forward else (word, other), 0) for other in (*given, ""))
        return math.log(
            max(count / (totals[other] + 1) for count, other in zip(counts, (*given, ""), strict=True)) + 1e-6
        )

    def _guessed(self, form: str, most: int) -> list[Option]:
        return [(target, features._replace(guesses=1)) for target, features in self._known((form,))[:most]]

    def _other_forms(self, word: str) -> list[str]:
        """The known words that differ from it only in case or in their endings, the closest first."""
        small, found = word.lower(), []
        place = bisect(self.forms, (small, ""))
        for other, form in self.forms[max(0, place - 10) : place + 10]:
            stem = len(commonprefix([small, other]))
            endings = len(small) - stem, len(other) - stem
            if form != word and (
                other == small or (stem >= _LEAST_STEM and max(endings) <= min(_LONGEST_ENDING, stem - 2))
            ):
                found.append((sum(endings), -self.source_words[form], form))
        return [form for *_, form in sorted(found)[:3]]

    def _compounds(self, word: str) -> list[Option]:
        """As two known words, in either order."""
        splits = []
        for cut in range(_LEAST_STEM - 1, len(word) - _LEAST_STEM + 1):
            first, last = word[:cut], word[cut:]
            firsts = [first] if (first,) in self.counts else self._other_forms(first)
            lasts = [form for form in (capitalised(last), last) if (form,) in self.counts] or self._other_forms(last)
            if firsts and lasts:
                is_exact = (firsts[0] == first) + (lasts[0].lower() == last)
                splits.append(
                    (is_exact, self.source_words[firsts[0]] * self.source_words[lasts[0]], firsts[0], lasts[0])
                )
        if not splits:
            return []
        *_, first, last = max(splits)
        return [
            (target, Features(*(a + b for a, b in zip(one, other, strict=True))))
            for start, one in self._guessed(first, 3)
            for end, other in self._guessed(last, 3)
            for target in (start + end, end + start)
        ]


def _spans(links: Sequence[Link], x_length: int, y_length: int) -> Iterator[Span]:
    """The short stretches that hold a link and that no link leaves. They may start and end on unlinked words."""
    y_of: list[list[int]] = [[] for _ in range(x_length)]
    x_of: list[list[int]] = [[] for _ in range(y_length)]
    for i, j in links:
        y_of[i].append(j)
        x_of[j].append(i)
    for x_start in range(x_length):
        reached: list[int] = []
        for x_end in range(x_start + 1, min(x_start + LONGEST, x_length) + 1):
            reached += y_of[x_end - 1]
            if not reached:
                continue
            low, high = min(reached), max(reached) + 1
            if high - low > LONGEST:
                break
            if any(not x_start <= i < x_end for j in range(low, high) for i in x_of[j]):
                continue
            for y_start in range(low, max(high - LONGEST, 0) - 1, -1):
                if y_start < low and x_of[y_start]:
                    break
                for y_end in range(high, min(y_start + LONGEST, y_length) + 1):
                    if y_end > high and x_of[y_end - 1]:
                        break
                    yield Span(x_start, x_end, y_start, y_end)
