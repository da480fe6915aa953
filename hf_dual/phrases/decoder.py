"""Translating with a phrase table and two n-gram models: one of words, and one of their classes.

The search keeps the order of the phrases. Hypotheses that the models cannot tell apart any more share a node, so the
nodes form a lattice, whose best paths are the candidates.
"""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count, islice
from operator import attrgetter, mul
from typing import NamedTuple

from hf_dual.phrases.ngrams import EDGE, NgramModel
from hf_dual.phrases.table import LONGEST, Features, PhraseTable
from hf_dual.phrases.tokens import Tokens, capitalised, first_word, to_text, to_tokens, truecased

WEIGHTS = Features(0.2, 0.2, 0.15, 0.15, -0.1, 0.0, 1.0, -0.5, -1.0)
LM_WEIGHTS = [0.4, 0.15]
_BEAM, _OPTIONS, _MARGIN = 10, 8, 5.0
_OWN_CLASSES = 200  # the commonest words; any other has the class of its case and its ending


class Proposal(NamedTuple):
    text: str
    score: float
    features: tuple[float, ...]  # the table's, and then the two models' log-probabilities


class Choice(NamedTuple):
    score: float
    tokens: Tokens
    classes: Tokens
    features: Features


@dataclass(slots=True)
class Node:
    score: float
    contexts: tuple[Tokens, Tokens]
    arcs: list[tuple[float, "Node", Choice]] = field(default_factory=list)  # the best score through each, and its start


class TargetModels:
    def __init__(self, sentences: Sequence[Tokens]) -> None:
        counts = Counter(token for sentence in sentences for token in sentence)
        self.common = {token for token, _ in counts.most_common(_OWN_CLASSES)} | {EDGE}
        self.words = NgramModel(sentences, order=4 if len(sentences) < 20_000 else 3)
        self.classes = NgramModel(map(self.classes_of, sentences), order=3)

    def classes_of(self, tokens: Tokens) -> Tokens:
        return tuple(
            token if token in self.common else "0" if token[0].isdigit() else "-^"[token[0].isupper()] + token[-2:]
            for token in tokens
        )


class PhraseDecoder:
    def __init__(self, table: PhraseTable, models: TargetModels, source_case: Counter[str]) -> None:
        self.table, self.models, self.source_case = table, models, source_case
        self.weights, self.lm_weights = WEIGHTS, LM_WEIGHTS
        self._choices = lru_cache(maxsize=2**16)(self._best_choices)

    def translate(self, text: str, most: int = 1) -> list[Proposal]:
        """Different translations, best first."""
        source = to_tokens(text)
        start = first_word(source)
        has_capital = start is not None and not source[start][0].islower()
        proposals: dict[str, Proposal] = {}
        for score, choices in islice(_best_paths(self._search(truecased(source, self.source_case))), 4 * most):
            tokens = [token for choice in choices for token in choice.tokens][:-1]
            sums = [sum(values) for values in zip(*(choice.features for choice in choices), strict=True)]
            sums += (
                self.models.words.score(tuple(tokens)),
                self.models.classes.score(self.models.classes_of(tuple(tokens))),
            )
            if has_capital and (start := first_word(tokens)) is not None:
                tokens[start] = capitalised(tokens[start])
            proposals.setdefault(to_text(tokens), Proposal(to_text(tokens), score, tuple(sums)))
            if len(proposals) == most:
                break
        return list(proposals.values())

    def _best_choices(self, source: Tokens) -> list[Choice]:
        choices = [
            Choice(sum(map(mul, self.weights, features)), target, self.models.classes_of(target), features)
            for target, features in self.table.options(source)
        ]

        def outlook(choice: Choice) -> float:
            return choice.score + self.lm_weights[0] * _advance(self.models.words, (), choice.tokens)[0]

        return heapq.nlargest(_OPTIONS, choices, key=outlook)

    def _search(self, source: Tokens) -> Node:
        """The lattice's last node."""
        words, classes, (word_weight, class_weight) = self.models.words, self.models.classes, self.lm_weights
        stacks = [[Node(0.0, ((EDGE,), (EDGE,)))]]
        for end in range(1, len(source) + 2):
            if end > len(source):
                steps = [(end - 1, [Choice(0.0, (EDGE,), (EDGE,), Features(phrases=0))])]
            else:
                steps = [(start, self._choices(source[start:end])) for start in range(max(0, end - LONGEST), end)]
            nodes: dict[tuple[Tokens, Tokens], Node] = {}
            best = -float("inf")
            for start, choices in steps:
                for before in stacks[start]:
                    for choice in choices:
                        log_p, word_context = _advance(words, before.contexts[0], choice.tokens)
                        score = before.score + choice.score + word_weight * log_p
                        if score < best - _MARGIN:
                            continue
                        log_p, class_context = _advance(classes, before.contexts[1], choice.classes)
                        score += class_weight * log_p
                        contexts = (word_context, class_context) if end <= len(source) else ((), ())
                        node = nodes.get(contexts) or nodes.setdefault(contexts, Node(score, contexts))
                        node.arcs.append((score, before, choice))
                        if score >= node.score:
                            node.score, best = score, max(best, score)
            stacks.append(heapq.nlargest(_BEAM, nodes.values(), key=attrgetter("score")))
        return stacks[-1][0]


def _advance(model: NgramModel, context: Tokens, tokens: Tokens) -> tuple[float, Tokens]:
    total = 0.0
    for token in tokens:
        log_p, context = model.step(context, token)
        total += log_p
    return total, context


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
