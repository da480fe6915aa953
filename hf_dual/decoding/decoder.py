"""From sentences to ranked candidates: what translating, reranking, validation, tuning and evaluation all call."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from hf_dual.data.characters import count_characters, listed
from hf_dual.data.mixing import chunks
from hf_dual.decoding import generators, segments
from hf_dual.decoding.candidates import FORWARD, LM, REVERSE, Candidate, NBestLists
from hf_dual.decoding.copies import untranslated
from hf_dual.decoding.ranker import GivenWeights, Ranker
from hf_dual.engines.choice import open_engines
from hf_dual.errors import InputError
from hf_dual.models.base import BaseDirection, BaseDualModel, Tally
from hf_dual.runtime.speed import gc_disabled
from hf_dual.runtime.workers import spread

logger = logging.getLogger(__name__)
_CHUNK = 2048  # distinct sentences that are searched together
_ROUNDS = (1, 4, None)  # how many of each source's candidates the reverse model may have seen after each round


@dataclass
class Decoder:
    """One direction of a dual model, with a ranker. Decoders that share a `cache` search and score each text once."""

    model: BaseDualModel
    tgt_lang: str
    ranker: Ranker = field(default_factory=Ranker)
    num_beams: int | None = None  # by default the model's own
    n_best: int | None = None  # if it is given, so many candidates are wanted, with all their scores
    cache: dict[Any, list[Candidate]] | None = None
    on_batch: Tally = int

    def __post_init__(self) -> None:
        self.forward, self.reverse = self.model.translators(self.tgt_lang)
        self.lm = self.model.language_model(self.forward.target_lang)
        self.beam_size: int = self.model.config.num_beams if self.num_beams is None else self.num_beams
        if self.beam_size < 1:
            raise InputError(f"num_beams must be at least 1; it is {self.beam_size}.")
        if self.n_best is not None and not 1 <= self.n_best <= self.beam_size:
            raise InputError(f"n_best must be between 1 and num_beams ({self.beam_size}); it is {self.n_best}.")

    @classmethod
    def open(cls, model: BaseDualModel, tgt_lang: str, num_beams: int | None = None, **options: Any) -> "Decoder":
        """The `options` are `n_best`, and the fields of `GivenWeights` and of `EngineOptions`."""
        weights = {
            name: options.pop(name) for name in ("alpha", "lm_weight", "length_bonus", "dual") if name in options
        }
        ranker, n_best = GivenWeights(**weights).for_beams(model, tgt_lang), options.pop("n_best", None)
        return cls(open_engines(model, **options), tgt_lang, ranker, num_beams, n_best)

    def translate(self, sources: Sequence[str]) -> NBestLists:
        """For each source its best candidate, or its `n_best`."""
        warn_of_unknown_characters(self.forward, count_characters(sources))
        lists = self.candidates(sources := [source.strip() for source in sources])
        if self.n_best is None:
            return [[best] for best in self.best(sources, lists)]
        return [self.ranker.ranked(scored)[: self.n_best] for scored in self.scored(sources, lists)]

    def candidates(self, sources: Sequence[str], no_repeat: int = 0) -> NBestLists:
        """Those of the ranker's generators. A source that has to be cut gets one, made of the best for its segments."""
        conventions, lengths = (
            self.model.conventions(self.forward.source_lang),
            map(len, self.forward.encode_sources(sources)),
        )
        cut = [segments.segments_of(self.forward, conventions, *sized) for sized in zip(sources, lengths, strict=True)]
        distinct = sorted(dict.fromkeys(segment for some in cut for segment in some), key=len)
        lists: dict[str, list[Candidate]] = {}
        for texts in chunks(distinct, _CHUNK):
            generated = self._generated(texts, self.ranker.generators, no_repeat)
            lists |= zip(texts, map(self.ranker.shortlisted, generated), strict=True)
        pieces = [segment for some in cut if len(some) > 1 for segment in some]
        best = dict(zip(pieces, self.best(pieces, [lists[piece] for piece in pieces]), strict=True))
        return [
            lists[some[0]]
            if len(some) == 1
            else [Candidate(segments.joined([(text, best[text].text) for text in some]))]
            for some in cut
        ]

    def scored(self, sources: Sequence[str], lists: NBestLists) -> NBestLists:
        """Every candidate with the scores of both directions and with the ranker's, but in the order given."""
        for feature in (FORWARD, REVERSE, *[LM] * bool(self.ranker.weights.get(LM))):
            self.add(feature, sources, lists)
        return [list(map(self.ranker.scored, candidates)) for candidates in lists]

    def best(self, sources: Sequence[str], lists: NBestLists) -> list[Candidate]:
        """The winner of each list, with no more features than it takes to find it.

        Since log P(x|y) ≤ 0, the reverse model, which costs most, need not see a candidate whose other terms are
        already below the best whole score.
        """
        ranker, least = self.ranker, [min(map(self.ranker.violations, candidates)) for candidates in lists]
        lists = [[c for c in some if ranker.violations(c) == own] for some, own in zip(lists, least, strict=True)]
        rivals = [candidates if len(candidates) > 1 else [] for candidates in lists]
        for feature in filter(ranker.weights.get, (FORWARD, LM)):
            self.add(feature, sources, rivals)
        if ranker.weights.get(REVERSE):
            waiting = [sorted(some, key=ranker.score, reverse=True) for some in rivals]
            for start, end in zip((0, *_ROUNDS), _ROUNDS, strict=False):
                bars = [
                    max((ranker.score(c) for c in some if REVERSE in c.features), default=-math.inf) for some in waiting
                ]
                hopeful = [
                    [c for c in some[start:end] if ranker.score(c) >= bar]
                    for some, bar in zip(waiting, bars, strict=True)
                ]
                self.add(REVERSE, sources, hopeful)
        return [ranker.scored(max(candidates, key=ranker.score)) for candidates in lists]

    def add(self, feature: str, sources: Sequence[str], lists: NBestLists) -> None:
        """Give a model's log-probability to the candidates that lack it. It is −∞ for one that is too long."""
        distinct = {id(c): (x, c) for x, some in zip(sources, lists, strict=True) for c in some}.values()
        lacking = [(x, candidate) for x, candidate in distinct if feature not in candidate.features]
        rows = [(x, candidate.text) for x, candidate in lacking]
        for (_, candidate), score in zip(lacking, self.log_probs(feature, rows, self.ranker.uses_lexicon), strict=True):
            candidate.features[feature] = -math.inf if math.isnan(score) else score

    def log_probs(self, feature: str, rows: Sequence[tuple[str, str]], uses_lexicon: bool = False) -> list[float]:
        """For each source and translation."""
        if feature == LM:
            return self.lm.score([y for _, y in rows]) if self.lm else [0.0] * len(rows)
        direction, rows = (self.forward, rows) if feature == FORWARD else (self.reverse, [(y, x) for x, y in rows])
        if uses_lexicon:
            rows = list(zip(direction.substituted([read for read, _ in rows]), (text for _, text in rows), strict=True))
        return direction.score(rows)

    def with_copies_marked(self, sources: Sequence[str], lists: NBestLists) -> NBestLists:
        rows = [(x, c.text) for x, some in zip(sources, lists, strict=True) for c in some]
        is_copy = iter(untranslated(self.forward, self.reverse, rows))
        return [[replace(c, violations=frozenset({"copy"})) if next(is_copy) else c for c in some] for some in lists]

    def _generated(self, texts: list[str], names: tuple[str, ...], no_repeat: int) -> NBestLists:
        known = {} if self.cache is None else self.cache
        key = self.forward.label, names, self.ranker.uses_lexicon, self.beam_size, no_repeat
        if new := [text for text in texts if (key, text) not in known]:
            with gc_disabled():
                lists = self._with_table(new, names, no_repeat) if "table" in names else self._searched(new, no_repeat)
                known.update(zip(((key, text) for text in new), self.with_copies_marked(new, lists), strict=True))
        return [known[key, text] for text in texts]

    def _searched(self, texts: list[str], no_repeat: int) -> NBestLists:
        encoded = self.forward.encode_sources(self.forward.substituted(texts) if self.ranker.uses_lexicon else texts)
        return generators.from_beams(
            self.forward, self.forward.engine.search(encoded, self.beam_size, no_repeat, self.on_batch)
        )

    def _with_table(self, texts: list[str], names: tuple[str, ...], no_repeat: int) -> NBestLists:
        beams = self._generated(texts, ("beam",), no_repeat) if "beam" in names else [[] for _ in texts]
        table, lists = self.forward.phrases(), []
        rows = [(text, [candidate.text for candidate in beam]) for text, beam in zip(texts, beams, strict=True)]
        for beam, found in zip(beams, spread(partial(generators.from_table, table), rows), strict=True):
            for candidate in beam:
                candidate.features.update(found.pop(candidate.text))
            lists.append(beam + [Candidate(text, features) for text, features in found.items()])
        return lists


def translate(model: BaseDualModel, sources: Sequence[str], tgt_lang: str, *args: Any, **options: Any) -> NBestLists:
    """The further arguments are those of `Decoder.open`."""
    return Decoder.open(model, tgt_lang, *args, **options).translate(sources)


def warn_of_unknown_characters(direction: BaseDirection, characters: Counter[str]) -> None:
    if unknown := direction.unknown_characters(characters):
        logger.warning(f"{direction.label} does not know {listed(unknown)} of the input, and reads <unk>.")
