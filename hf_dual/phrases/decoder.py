"""Translating with a phrase table and two n-gram models: one of words, and one of their classes."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from hf_dual.data.batching import token_batches
from hf_dual.phrases.aligned import AlignedCorpus
from hf_dual.phrases.lattice import Lattice, Options
from hf_dual.phrases.ngrams import EDGE, NgramModel, train_ngrams
from hf_dual.phrases.segmenter import Segmenter
from hf_dual.phrases.table import LONGEST, Features, Option, PhraseTable, count_phrases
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

# Those of a phrase's features, and then those of the two n-gram models.
WEIGHTS = [*Features(0.35, 0.35, 0.2, 0.0, 1.1, -0.8, -1.2, -0.8, 0.3), 0.32, 0.25]
_OPTIONS = 8  # of each phrase, that are searched
_OWN_CLASSES = 200  # the commonest words; any other has the class of its case and its ending
_BATCH_WORDS = 4096


class TableTranslation(NamedTuple):
    text: str
    tokens: Tokens
    score: float
    features: list[float]  # in the order of `WEIGHTS`


@dataclass
class PhraseDecoder:
    """One direction's. Its phrases and its n-grams quote the training text."""

    table: PhraseTable
    words: NgramModel
    classes: NgramModel
    common: set[str]
    small_sources: set[str]  # the words that lose their capital at the start of a sentence
    small_targets: set[str]
    weights: list[float]
    segmenters: list[Segmenter]  # the source's and the target's

    def __post_init__(self) -> None:
        self._has_capitals = any(word != word.lower() for word in self.table.targets)
        self._options = lru_cache(maxsize=2**13)(self.table.options)

    def __reduce__(self) -> tuple[Any, ...]:
        return PhraseDecoder, tuple(getattr(self, name) for name in self.__dataclass_fields__)

    def translate(self, texts: Sequence[str], most: int = 1) -> list[list[TableTranslation]]:
        """For each text different translations, best first."""
        sources, found = [to_tokens(text, self.segmenters[0]) for text in texts], dict[int, list[TableTranslation]]()
        for batch in token_batches([len(source) + 1 for source in sources], _BATCH_WORDS):
            found |= zip(batch, self._translate_batch([sources[index] for index in batch], most), strict=True)
        return [found[index] for index in range(len(sources))]

    def log_probs(self, sentences: Iterable[Tokens]) -> tuple[np.ndarray, np.ndarray]:
        """Of anyone's sentences, under the two n-gram models."""
        cased = [truecased(tokens, self.small_targets) for tokens in sentences]
        return self.words.score(cased), self.classes.score(_classes(cased, self.common))

    def _translate_batch(self, sources: list[Tokens], most: int) -> list[list[TableTranslation]]:
        spans, of_phrases = self._spans([truecased(source, self.small_sources) for source in sources])
        targets, rows = zip(((), Features()), *chain.from_iterable(of_phrases), strict=True)
        features = np.fromiter(chain.from_iterable(rows), float).reshape(len(rows), -1)
        options = self._best_options([*map(len, of_phrases)], targets, features)
        lengths, weights = np.array([len(source) + 1 for source in sources]), np.array(self.weights)
        lattice = Lattice(spans, lengths, options, (self.words, self.classes), self.weights[-2:])
        written = list(map(targets.__getitem__, lattice.options.tolist()))
        by_arc, results = np.hstack([features[lattice.options], lattice.log_probs]), []
        for number, source in enumerate(sources):
            start, distinct = first_word(source), dict[Tokens, list[int]]()
            has_capital = self._has_capitals and start is not None and source[start] == capitalised(source[start])
            for path in islice(lattice.paths(number), 6 * most):
                tokens = [*chain.from_iterable(map(written.__getitem__, path[:-1]))]
                if has_capital and (start := first_word(tokens)) is not None:
                    tokens[start] = capitalised(tokens[start])
                distinct.setdefault(tuple(tokens), path)
                if len(distinct) == most:
                    break
            firsts = np.cumsum([0, *map(len, distinct.values())])[:-1]
            sums = np.add.reduceat(by_arc[[*chain.from_iterable(distinct.values())]], firsts)
            translations: dict[str, TableTranslation] = {}
            for own, score, values in zip(distinct, (sums * weights).sum(axis=1).tolist(), sums.tolist(), strict=True):
                translations.setdefault(text := to_text(own), TableTranslation(text, own, score, values))
            results.append(list(translations.values()))
        return results

    def _spans(self, sources: list[Tokens]) -> tuple[np.ndarray, list[list[Option]]]:
        """The number of the phrase at each (sentence, last word, length − 1), and the options of each phrase."""
        numbers, spans = {(): 0, (EDGE,): 1}, np.zeros((len(sources), max(map(len, sources)) + 1, LONGEST), np.int64)
        for own, source in zip(spans, sources, strict=True):
            own[len(source), 0] = 1
            for extra in range(min(LONGEST, len(source))):
                phrases = zip(*(source[first:] for first in range(extra + 1)), strict=False)
                own[extra : len(source), extra] = [numbers.setdefault(phrase, len(numbers)) for phrase in phrases]
        return spans, [[], [((EDGE,), Features(phrases=0))], *map(self._options, islice(numbers, 2, None))]

    def _best_options(self, counts: list[int], targets: Sequence[Tokens], features: np.ndarray) -> Options:
        """`counts` are the phrases' numbers of options. The first of the `targets` belongs to none."""
        scores, models = (features * self.weights[:-2]).sum(axis=1), (self.words, self.classes)
        rows = self.words.encode(targets), self.classes.encode(_classes(targets, self.common))
        words, classes = (
            weight * model.advance(np.zeros(len(targets)), own)[0]
            for weight, model, own in zip(self.weights[-2:], models, rows, strict=True)
        )
        scores[0], phrases = -np.inf, np.repeat(np.arange(len(counts)), counts)
        order, ranks = (
            1 + np.lexsort((-(scores + words)[1:], phrases)),
            np.arange(len(phrases)) - phrases.searchsorted(phrases),
        )
        of_phrases = np.zeros((len(counts), _OPTIONS), np.int64)
        of_phrases[phrases[ranks < _OPTIONS], ranks[ranks < _OPTIONS]] = order[ranks < _OPTIONS]
        return Options(of_phrases, scores, scores + words + classes, rows)


def train_phrases(
    corpus: AlignedCorpus, target_text: Iterable[str], earlier: PhraseDecoder | None = None
) -> PhraseDecoder:
    """With an `earlier` decoder, the corpus only adds to its table."""
    sources, targets = ([tokens_of(pair[side]) for pair in corpus.pairs] for side in (0, 1))
    decoder = earlier or with_no_phrases(target_text, corpus)
    pairs = [
        (truecased(x, decoder.small_sources), truecased(y, decoder.small_targets))
        for x, y in zip(sources, targets, strict=True)
    ]
    entries = count_phrases(pairs, corpus.links, decoder.table.entries)
    return replace(decoder, table=PhraseTable.of(entries, decoder.table.targets))


def with_no_phrases(sentences: Iterable[str], corpus: AlignedCorpus) -> PhraseDecoder:
    """It has the n-gram models of the target language's `sentences`, and knows how the `corpus` writes its words."""
    segmenters, small_sources = corpus.segmenters(), set(small_words(tokens_of(x) for x, _ in corpus.pairs))
    text = [to_tokens(sentence, segmenters[1]) for sentence in sentences]
    small_targets = set(small_words(text))
    text = [truecased(tokens, small_targets) for tokens in text]
    counts = Counter(chain.from_iterable(text))
    common = {word for word, _ in counts.most_common(_OWN_CLASSES)}
    table = PhraseTable.of({}, {word: count for word, count in counts.items() if word.isalpha()})
    models = train_ngrams(text, order=4), train_ngrams(_classes(text, common), order=3)
    return PhraseDecoder(table, *models, common, small_sources, small_targets, WEIGHTS, segmenters)


def _classes(sentences: Sequence[Tokens], common: Container[str]) -> list[Tokens]:
    classes = {
        token: token if token in common else "0" if token[0].isdigit() else "-^"[token[0].isupper()] + token[-2:]
        for token in set(chain.from_iterable(sentences))
    } | {EDGE: EDGE}
    return [tuple(map(classes.__getitem__, tokens)) for tokens in sentences]
