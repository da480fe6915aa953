"""What `translate` writes for a test set: by plain beam search, and with each further part of decoding."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from hf_dual.data.characters import count_characters
from hf_dual.data.mixing import chunks
from hf_dual.data.request import SentencePair
from hf_dual.decoding.candidates import FORWARD
from hf_dual.decoding.decoder import Decoder, warn_of_unknown_characters
from hf_dual.decoding.ranker import GivenWeights, Ranker
from hf_dual.evaluation.metrics import Output
from hf_dual.models.base import BaseDualModel
from hf_dual.runtime.processes import is_main_process, map_shared
from hf_dual.runtime.progress import progress_bar
from hf_dual.text.translator import LineTranslator

LEXICON, DUAL_INFERENCE, PHRASE_TABLE = "lexicon", "dual inference", "phrase table"
_BLOCK_LINES = 512  # whose candidates are kept at once


@dataclass(frozen=True)
class System:
    """One row of a table of results. The dicts are by direction, such as "en-de"."""

    name: str
    outputs: dict[str, Output]
    rankers: dict[str, Ranker] = field(default_factory=dict)  # none for the output of another system
    num_beams: int | None = None
    gaps: list[float] = field(default_factory=list)  # of the test set, if the model has language models
    adds: str | None = None  # what it has that the model's row before it lacks

    @property
    def has_phrase_table(self) -> bool:
        return any("table" in ranker.generators for ranker in self.rankers.values())

    @property
    def gap_squared(self) -> float | None:
        return sum(gap**2 for gap in self.gaps) / len(self.gaps) if self.gaps else None

    def as_json(self) -> dict[str, Any]:
        """Without any text."""
        rankers = {way: self.rankers.get(way, Ranker()) for way in self.outputs}
        record = {
            name: getattr(self, name) for name in ("name", "num_beams", "gap_squared", "has_phrase_table", "adds")
        }
        record["alpha"] = {way: ranker.weights.get(FORWARD) for way, ranker in rankers.items()}
        return record | {"weights": {way: ranker.stored() or None for way, ranker in rankers.items()}}


def evaluate_model(
    name: str,
    model: BaseDualModel,
    pairs: Sequence[SentencePair],
    *,
    num_beams: int | None = None,
    weights: Sequence[GivenWeights] = (GivenWeights(),),
    tgt_lang: str | None = None,
) -> list[System]:
    """A row for plain beam search. For each of `weights`, the lexicon, dual inference and the table add one."""
    ways = [way for way in model.by_direction(pairs) if not tgt_lang or way[0] is model.translators(tgt_lang)[0]]
    texts = {direction.label: Output(direction.target_lang, xs, ys, []) for direction, xs, ys in ways}
    gaps = [row["gap"] for row in map_shared(model.score, pairs) if not math.isnan(row["gap"])] if model.lms else []
    plain = System(name, {}, dict.fromkeys(texts, Ranker()), num_beams or model.config.num_beams, gaps)
    systems = [plain]
    for given in weights:
        last = plain
        dual, whole = (
            {way: given.for_beams(model, texts[way].lang, has_table) for way in texts} for has_table in (False, True)
        )
        lexicon = {way: Ranker(uses_lexicon=ranker.uses_lexicon) for way, ranker in dual.items()}
        for part, rankers in {LEXICON: lexicon, DUAL_INFERENCE: dual, PHRASE_TABLE: whole}.items():
            if rankers != last.rankers:
                title = f"{last.name} + {part}" + (f", α {given.alpha:g}" if len(weights) > 1 else "")
                systems.append(last := replace(plain, name=title, outputs={}, rankers=rankers, adds=part))

    for direction, sources, _ in ways:
        warn_of_unknown_characters(direction, count_characters(sources))
        decoder = Decoder(model, direction.target_lang, num_beams=num_beams, cache={})
        rankers_of_rows = [system.rankers[direction.label] for system in systems]
        work = partial(_translations, decoder, rankers_of_rows, f"evaluating {name}, {direction.label}")
        for system, lines in zip(systems, zip(*map_shared(work, sources), strict=True), strict=True):
            system.outputs[direction.label] = replace(texts[direction.label], translations=list(lines))
    return systems


def _translations(decoder: Decoder, rankers: list[Ranker], title: str, lines: Sequence[str]) -> list[tuple[str, ...]]:
    """Each line's translation under each of the `rankers`, which share their candidates."""
    translators = [LineTranslator(replace(decoder, ranker=ranker)) for ranker in rankers]
    results: list[tuple[str, ...]] = []
    with progress_bar(title if is_main_process() else None, total=len(lines), unit="line", leave=False) as bar:
        for some in chunks(lines, _BLOCK_LINES):
            results += zip(*([line.text for line in own.translate(some)] for own in translators), strict=True)
            (decoder.cache or {}).clear()
            bar.update(len(some))
    return results
