"""Translating with a phrase table and two n-gram models: one of words, and one of their classes.

The search keeps the order of the phrases. Hypotheses that the models cannot tell apart any more share a node, so the
nodes form a lattice, whose best paths are the candidates.
"""

import heapq
import math
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count, islice
from operator import attrgetter, mul
from typing import Any, NamedTuple, TypedDict

from hf_dual.phrases.aligned import AlignedCorpus
from hf_dual.phrases.ngrams import EDGE, START, NgramModel, train_ngrams
from hf_dual.phrases.table import LONGEST, Features, PhraseTable, count_phrases
from hf_dual.phrases.tokens import (
    Tokens,
    capitalised,
    first_word,
    small_words,
    to_text,
    to_tokens,
    tokens_of,
    truecased,
)

WEIGHTS = [
    *Features(0.35, 0.35, 0.2, 0.0, 1.1, -0.8, -1.2, -0.8, 0.3),
    0.32,
    0.25,
]  # and then those of the two n-gram models
_BEAM, _OPTIONS, _MARGIN = 10, 8, 5.0
_OWN_CLASSES = 200  # the commonest words; any other has the class of its case and its ending


class PhraseData(TypedDict):
    """All that a direction's decoder knows, as JSON. Its phrases and n-grams quote the training text."""

    table: dict[str, str]
    small_sources: list[str]
    small_targets: list[str]
    targets: dict[str, int]  # the count of each word
    common: list[str]
    words: Any  # the fields of an `NgramModel`
    classes: Any
    weights: list[float]


class TableTranslation(NamedTuple):
    text: str
    score: float
    features: list[float]  # in the order of `WEIGHTS`


class Choice(NamedTuple):
    score: float
    tokens: Tokens
    classes: Tokens
    features: Features


@dataclass(slots=True)
class Node:
    score: float
    contexts: tuple[str, str]
    arcs: list[tuple[float, "Node", Choice]] = field(default_factory=list)  # the best score through each, and its start


def train_phrases(corpus: AlignedCorpus, target_text: Iterable[str], earlier: PhraseData | None = None) -> PhraseData:
    """With `earlier` data, the corpus only adds to its table."""
    sources, targets = ([tokens_of(pair[side]) for pair in corpus.pairs] for side in (0, 1))
    if earlier:
        data = earlier.copy()
    else:
        text = list(map(to_tokens, target_text))
        small_targets = small_words(text)
        small = set(small_targets)
        text = [truecased(tokens, small) for tokens in text]
        counts = Counter(token for tokens in text for token in tokens)
        common = dict(counts.most_common(_OWN_CLASSES))
        data = PhraseData(
            table={},
            small_sources=small_words(sources),
            small_targets=small_targets,
            targets={word: count for word, count in counts.items() if word.isalpha()},
            common=list(common),
            words=train_ngrams(text, order=4),
            classes=train_ngrams((_classes(tokens, common) for tokens in text), order=3),
            weights=WEIGHTS,
        )
    small_x, small_y = set(data["small_sources"]), set(data["small_targets"])
    pairs = [(truecased(x, small_x), truecased(y, small_y)) for x, y in zip(sources, targets, strict=True)]
    data["table"] = count_phrases(pairs, corpus.links, data["table"])
    return data


class PhraseDecoder:
    def __init__(self, data: PhraseData) -> None:
        self.data, self.table, self.common = data, PhraseTable(data["table"], data["targets"]), set(data["common"])
        self.words, self.classes = NgramModel(*data["words"]), NgramModel(*data["classes"])
        self.small_sources, self.small_targets = set(data["small_sources"]), set(data["small_targets"])
        self.has_capitals = any(word != word.lower() for word in data["targets"])
        self.set_weights(data["weights"])

    def __reduce__(self) -> tuple[Any, ...]:
        return PhraseDecoder, (self.data,)

    def set_weights(self, weights: list[float]) -> None:
        self.weights = self.data["weights"] = weights
        self._choices = lru_cache(maxsize=2**15)(self._best_choices)

    def translate(self, text: str, most: int = 1) -> list[TableTranslation]:
        """Different translations, best first."""
        source = to_tokens(text)
        start = first_word(source)
        has_capital = self.has_capitals and start is not None and source[start] == capitalised(source[start])
        proposals: dict[str, TableTranslation] = {}
        for score, choices in islice(_best_paths(self._search(truecased(source, self.small_sources))), 6 * most):
            tokens = [token for choice in choices[:-1] for token in choice.tokens]
            written = list(tokens)
            if has_capital and (start := first_word(tokens)) is not None:
                written[start] = capitalised(tokens[start])
            if (translation := to_text(written)) not in proposals:
                sums = [sum(values) for values in zip(*(choice.features for choice in choices), strict=True)]
                proposals[translation] = TableTranslation(translation, score, [*sums, *self._log_probs(tuple(tokens))])
            if len(proposals) == most:
                break
        return list(proposals.values())

    def log_probs(self, tokens: Tokens) -> tuple[float, float]:
        """Of anyone's sentence, under the two n-gram models."""
        return self._log_probs(truecased(tokens, self.small_targets))

    def _log_probs(self, tokens: Tokens) -> tuple[float, float]:
        return self.words.score(tokens), self.classes.score(_classes(tokens, self.common))

    def _best_choices(self, source: Tokens) -> list[Choice]:
        choices = [
            Choice(sum(map(mul, self.weights, features)), target, _classes(target, self.common), features)
            for target, features in self.table.options(source)
        ]

        def outlook(choice: Choice) -> float:
            return choice.score + self.weights[-2] * self.words.advance("", choice.tokens)[0]

        return heapq.nlargest(_OPTIONS, choices, key=outlook)

    def _search(self, source: Tokens) -> Node:
        """The lattice's last node."""
        stacks = [[Node(0.0, (START, START))]]
        for end in range(1, len(source) + 1):
            starts = range(max(0, end - LONGEST), end)
            stacks.append(self._extended([(stacks[start], self._choices(source[start:end])) for start in starts]))
        ends = self._extended([(stacks[-1], [Choice(0.0, (EDGE,), (EDGE,), Features(phrases=0))])])
        return Node(ends[0].score, ("", ""), [arc for node in ends for arc in node.arcs])

    def _extended(self, steps: list[tuple[list[Node], list[Choice]]]) -> list[Node]:
        """The best nodes that any of those nodes reaches by any of the choices beside it."""
        (word_weight, class_weight), best = self.weights[-2:], -math.inf
        nodes: dict[tuple[str, str], Node] = {}
        for starts, choices in steps:
            for before in starts:
                for choice in choices:
                    log_p, word_context = self.words.advance(before.contexts[0], choice.tokens)
                    score = before.score + choice.score + word_weight * log_p
                    if score < best - _MARGIN:
                        continue
                    log_p, class_context = self.classes.advance(before.contexts[1], choice.classes)
                    score += class_weight * log_p
                    contexts = word_context, class_context
                    node = nodes.get(contexts) or nodes.setdefault(contexts, Node(score, contexts))
                    node.arcs.append((score, before, choice))
                    if score >= node.score:
                        node.score, best = score, max(best, score)
        return heapq.nlargest(_BEAM, nodes.values(), key=attrgetter("score"))


def _classes(tokens: Tokens, common: Container[str]) -> Tokens:
    return tuple(
        token if token in common else "0" if token[0].isdigit() else "-^"[token[0].isupper()] + token[-2:]
        for token in tokens
    )


def _best_paths(last: Node) -> Iterator[tuple[float, tuple[Choice, ...]]]:
    """From the end backwards. A node's score is that of its best start, so whole paths come out in order."""
    order = count()
    waiting: list[tuple[float, int, Node, tuple[Choice, ...]]] = [(0.0, 0, last, ())]
    while waiting:
        loss, _, node, choices = heapq.heappop(waiting)
        if not node.arcs:
            yield last.score - loss, choices
        for score, before, choice in node.arcs:
            if loss + node.score - score < _MARGIN:
                heapq.heappush(waiting, (loss + (node.score - score), -next(order), before, (choice, *choices)))
