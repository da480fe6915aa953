"""Scoring what a pair ships on a test set, with plain beam search and with dual inference."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

from hf_dual.data.characters import count_characters
from hf_dual.data.mixing import chunks
from hf_dual.data.request import Pair
from hf_dual.decoding.engines.choice import AUTO, EngineChoice
from hf_dual.decoding.reranker import Beams
from hf_dual.decoding.rules import LEXICON_ALONE, Weights, choose_weights
from hf_dual.decoding.translation import Candidates, all_for, decide, helpers_of, search, warn_of_unknown_characters
from hf_dual.evaluation.measures import Output
from hf_dual.evaluation.metrics import Scores, score_translations
from hf_dual.models.direction import Direction
from hf_dual.models.pair import DualModel
from hf_dual.runtime.processes import is_main_process, map_shared
from hf_dual.runtime.progress import progress_bar
from hf_dual.text.candidates import Drafter
from hf_dual.text.translator import LineTranslator

LEXICON, DUAL_INFERENCE, PHRASE_TABLE = "lexicon", "dual inference", "phrase table"
_BLOCK_LINES = 512


@dataclass(frozen=True)
class Uncertainty:
    """Half the width of each score's 95% confidence interval, and its p-value, which the baseline itself lacks."""

    bleu_ci: float
    bleu_p: float | None
    chrf_ci: float
    chrf_p: float | None


@dataclass(frozen=True)
class System:
    """One row of a results table: a pair with a decoding rule. The dicts are by direction, such as "en-de"."""

    name: str
    num_beams: int | None  # None for the output of another system
    alpha: dict[str, float | None]  # None is plain beam search
    scores: dict[str, Scores]
    gap_squared: float | None  # the mean over the test set; None for a pair without language models
    weights: dict[str, dict[str, float] | None]  # α again, with any others
    outputs: dict[str, Output]
    gaps: list[float]
    has_phrase_table: bool = False  # which a public copy of the pair lacks
    adds: str | None = None  # what it has that the pair's row before it lacks
    uncertainty: dict[str, Uncertainty] = field(default_factory=dict)  # once it has been compared

    def as_json(self) -> dict[str, Any]:
        """The figures, and no text."""
        figures = asdict(replace(self, outputs={}, gaps=[]))
        return {name: value for name, value in figures.items() if name not in ("outputs", "gaps")}


def given_system(name: str, direction: str, output: Output) -> System:
    scores = score_translations(output.translations, output.references, output.lang)
    return System(name, None, {direction: None}, {direction: scores}, None, {direction: None}, {direction: output}, [])


def by_direction(pair: DualModel, pairs: Sequence[Pair]) -> list[tuple[Direction, list[str], list[str]]]:
    """Each direction with its sources and its references."""
    xs, ys = [x for x, _ in pairs], [y for _, y in pairs]
    return [(pair.xy, xs, ys), (pair.yx, ys, xs)]


class _SharingDrafter(Drafter):
    """What `hf-dual translate` runs, except that the translators of several rules search each sentence only once."""

    found: dict[str, Candidates]
    searching: dict[str, Any]  # the arguments of `search` that serve them all

    def best(self, sentences: list[str]) -> Beams:
        new = [text for text in sentences if text not in self.found]
        beams = search(self.pair, new, self.tgt_lang, self.options["num_beams"], engine=self.engine, **self.searching)
        self.found.update(zip(new, beams, strict=True))
        return [beam[:1] for beam in decide([self.found[text] for text in sentences], self.weights)]


def _translations(
    pair: DualModel,
    tgt_lang: str,
    rules: list[Weights | None],
    title: str,
    options: dict[str, Any],
    lines: Sequence[str],
) -> list[tuple[str, ...]]:
    """Each line's translation under each of the `rules`."""
    translator = LineTranslator(pair, tgt_lang, **options, dual=False)
    drafters = [_SharingDrafter(pair, tgt_lang, **options, dual=False) for _ in rules]
    for drafter, own in zip(drafters, rules, strict=True):
        hints = helpers_of(own)["hints"]
        used = [weights for weights in rules if weights and weights.hints == hints]
        keep = all_for(max(used, key=lambda weights: weights.lm_weight)) if used else "first"
        drafter.weights = own
        drafter.searching = {"keep": keep, "hints": hints, "table": any(weights.table for weights in used)}
    results: list[tuple[str, ...]] = []
    with progress_bar(title if is_main_process() else None, total=len(lines), unit="line", leave=False) as bar:
        for some in chunks(lines, _BLOCK_LINES):
            found: dict[bool, dict[str, Candidates]] = {False: {}, True: {}}  # without hints, and with them
            columns = []
            for drafter in drafters:
                translator.drafter, drafter.found = drafter, found[drafter.searching["hints"]]
                columns.append([result.text for result in translator.translate(some)])
            results += zip(*columns, strict=True)
            bar.update(len(some))
    return results


def evaluate_pair(
    name: str,
    pair: DualModel,
    pairs: Sequence[tuple[str, str]],
    *,
    num_beams: int | None = None,
    engine: EngineChoice = AUTO,
    rules: Sequence[dict[str, Any]] = ({},),
    tgt_lang: str | None = None,
) -> list[System]:
    """A row for plain beam search. With each rule, the lexicon, dual inference and the phrase table add one each."""
    ways = [way for way in by_direction(pair, pairs) if not tgt_lang or way[0] is pair.translators(tgt_lang)[0]]
    texts = {one.label: Output(one.target_lang, xs, ys, []) for one, xs, ys in ways}
    rows: dict[str, dict[str, Weights | None]] = {name: dict.fromkeys(texts)}
    added: dict[str, str] = {}
    for rule in rules:
        shipped, local = (
            {label: choose_weights(pair, texts[label].lang, **rule, tuned=tuned) for label in texts}
            for tuned in (pair.config.inference_weights, None)
        )
        hinted = {label: LEXICON_ALONE if own and own.hints else None for label, own in shipped.items()}
        title = name
        for part, weights, is_used in (
            (LEXICON, hinted, any(hinted.values())),
            (DUAL_INFERENCE, shipped, any(shipped.values())),
            (PHRASE_TABLE, local, local != shipped),
        ):
            if is_used:
                title = f"{title} + {part}" + (f", α {rule['alpha']:g}" if len(rules) > 1 else "")
                rows[title], added[title] = weights, part

    options = {"num_beams": num_beams, **asdict(engine)}
    translated = {}
    for direction, sources, _ in ways:
        warn_of_unknown_characters(direction, count_characters(sources))
        own = [weights[direction.label] for weights in rows.values()]
        work = partial(
            _translations, pair, direction.target_lang, own, f"evaluating {name}, {direction.label}", options
        )
        translated[direction.label] = dict(zip(rows, zip(*map_shared(work, sources), strict=True), strict=True))
    gaps = [row["gap"] for row in map_shared(pair.score, pairs) if not math.isnan(row["gap"])] if pair.lms else []

    def system(title: str, weights: dict[str, Weights | None]) -> System:
        outputs = {way: replace(texts[way], translations=list(translated[way][title])) for way in texts}
        return System(
            title,
            num_beams or pair.config.num_beams,
            alpha={way: weight.alpha if weight and weight.reranks else None for way, weight in weights.items()},
            scores={way: score_translations(o.translations, o.references, o.lang) for way, o in outputs.items()},
            gap_squared=sum(gap**2 for gap in gaps) / len(gaps) if gaps else None,
            weights={way: weight.stored() if weight else None for way, weight in weights.items()},
            outputs=outputs,
            gaps=gaps,
            has_phrase_table=any(weight and weight.table for weight in weights.values()),
            adds=added.get(title),
        )

    return [system(title, weights) for title, weights in rows.items()]
