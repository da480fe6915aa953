"""The directions that a server offers, and what each does for a request, as tasks for the scheduler."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple

from hf_dual.check import evidence
from hf_dual.check.checker import Finding
from hf_dual.check.confidence import checker_for
from hf_dual.data.languages import closeness, standard_code
from hf_dual.data.request import SentencePair
from hf_dual.errors import InputError
from hf_dual.models.base import BaseDualModel
from hf_dual.serve.scheduler import Step, Task
from hf_dual.text.resources import names_languages
from hf_dual.text.sentence_translator import SentenceTranslation
from hf_dual.text.translator import Line, LineTranslation, LineTranslator, Plan, waiting_in

_DETECTED_CHARACTERS = 300
_NATS = 3.0  # that count as one in a confidence, since a small language model is too sure of itself


class Detection(NamedTuple):
    language: str
    confidence: float  # from 0 to 100


class Route:
    """One direction of a dual model. The `options` are those of a `LineTranslator`."""

    def __init__(self, model: BaseDualModel, tgt_lang: str, **options: Any) -> None:
        self.translator = LineTranslator.open(model, tgt_lang, **options)
        self.languages, self.beams = self.translator.languages, options["num_beams"] or model.config.num_beams
        options |= {"glossary": self.translator.glossary, "memory": self.translator.memory}
        self._ranking = cache(lambda n_best: LineTranslator.open(model, tgt_lang, **options, n_best=n_best))
        direction = model.translators(tgt_lang)[0]
        if direction.phrases:
            direction.phrases()  # now, before its file can be replaced by another model's
        self._checker = checker_for(self.translator)
        # Or else it would take them from the first user's text.
        self._checker.thresholds = self._checker.thresholds or evidence.THRESHOLDS

    def planned(
        self, lines: Sequence[str | Line], alternatives: int = 0
    ) -> Task[tuple[LineTranslator, list[tuple[Plan, list[SentenceTranslation]]]]]:
        """Sentence by sentence, so that a long line takes its turns like many short ones."""
        translator = self._ranking(min(alternatives + 1, self.beams)) if alternatives else self.translator
        plans = yield Step(translator.plans, lines, [len(Line.of(line).text) + 1 for line in lines])
        by_line = [*map(waiting_in, plans)]
        sentences = [sentence for some in by_line for sentence in some]
        translations = iter(
            (yield Step(translator.translate_sentences, sentences, [len(sentence.raw) + 20 for sentence in sentences]))
        )
        return translator, [
            (plan, list(islice(translations, len(some)))) for plan, some in zip(plans, by_line, strict=True)
        ]

    def translated(self, lines: Sequence[str | Line], alternatives: int = 0) -> Task[list[LineTranslation]]:
        translator, planned = yield from self.planned(lines, alternatives)
        return [translator.joined(plan, translations) for plan, translations in planned]

    def remember(self, source: str, target: str) -> None:
        """The route must have been given a memory, if only an empty one."""
        assert self.translator.memory
        self.translator.memory.add(source, target)

    def checked(self, rows: Sequence[SentencePair]) -> Task[list[Finding]]:
        return (yield Step(self._checker.findings, rows, [len(x) + len(y) + 20 for x, y in rows]))


class Routes:
    def __init__(
        self, models: dict[str, BaseDualModel], glossary: Any, memory: list[Any], learns: bool = False, **options: Any
    ) -> None:
        """If it `learns` from corrections, each route has a memory."""
        self.by_languages: dict[tuple[str, str], Route] = {}
        self._judges = []
        files = [*filter(None, [glossary]), *memory]
        fits = {file: _fitting(file, models) for file in files}
        for name, model in models.items():
            resources = {"glossary": glossary if glossary and name in fits[glossary] else None}
            own = [file for file in memory if name in fits[file]]
            for direction in model.directions:
                if (key := (direction.source_lang.lower(), direction.target_lang.lower())) in self.by_languages:
                    raise InputError(f"{name} is the second model that translates {direction.label}. Give only one.")
                self.by_languages[key] = Route(
                    model, direction.target_lang, **resources, memory=own if own or learns else None, **options
                )
            self._judges.append(self.by_languages[key].translator.judge)
        # As clients know them, which match a code exactly.
        self.codes = {
            code.lower(): standard_code(code) for route in self.by_languages.values() for code in route.languages
        }
        self._detecting = cache(lambda languages: partial(self._detect, languages))

    def code(self, given: str) -> str:
        """In lower case. de-DE and deu also name the language de."""
        fits = {code: closeness(code, given) for code in self.codes}
        best = [code for code in fits if fits[code] == max(fits.values()) > 0]
        if len(best) != 1:
            raise InputError(f"{given} is not supported. The languages are {', '.join(self.codes.values())}.")
        return best[0]

    def translates(self, source: str, target: str) -> bool:
        with suppress(InputError):
            return bool(self.route(self.code(source), self.code(target)))
        return False

    def route(self, source: str, target: str) -> Route | None:
        """None from a language into itself."""
        if source != target and (source, target) not in self.by_languages:
            raise InputError(f"{self.codes[target]} is not available as a target language from {self.codes[source]}.")
        return self.by_languages.get((source, target))

    def targets(self, source: str) -> list[str]:
        return [target for own, target in self.by_languages if own == source]

    def detected(self, texts: Sequence[str], target: str | None = None) -> Task[list[list[Detection]]]:
        """The likeliest first, of all languages or of those that can be translated into `target`."""
        languages = (target, *self.targets(target)) if target else tuple(self.codes)
        starts = [" ".join(text.split())[:_DETECTED_CHARACTERS] for text in texts]
        return (yield Step(self._detecting(languages), starts, [len(text) // 4 + 1 for text in starts]))

    def _detect(self, languages: Sequence[str], texts: list[str]) -> list[list[Detection]]:
        """Language models and py3langid have different scales. Where both judge, a language has its worst lead."""
        judges = [judge for judge in self._judges if all(code.lower() in languages for code in judge.languages)]
        if mute := [judge for judge in judges if not judge.can_tell]:
            raise InputError(f"This server cannot tell {' from '.join(mute[0].languages)}. Name the source language.")
        is_mixed = len({bool(judge.lms) for judge in judges}) > 1
        scores: list[dict[str, float]] = [{} for _ in texts]
        combine: Callable[[Iterable[float]], float] = min if is_mixed else max
        for judge in judges:
            for own, both in zip(scores, judge.log_probs(texts), strict=True):
                values = [0.0 if math.isnan(sum(both)) else value - is_mixed * max(both) for value in both]
                for code, value in zip(map(str.lower, judge.languages), values, strict=True):
                    own[code] = combine([value, own.get(code, value)])
        return list(map(_ranked, scores))


def _ranked(scores: dict[str, float]) -> list[Detection]:
    odds = {code: math.exp((score - max(scores.values())) / _NATS) for code, score in scores.items()}
    ranked = sorted(odds, key=lambda code: -odds[code])
    return [Detection(code, round(100 * odds[code] / sum(odds.values()), 1)) for code in ranked]


def _fitting(file: Any, models: dict[str, BaseDualModel]) -> list[str]:
    """The dual models that a glossary or a memory is for."""
    if len(models) == 1:
        return list(models)
    if found := [name for name, model in models.items() if names_languages(file, model.config.languages)]:
        return found
    raise InputError(
        f"With several models, {file} must name the two languages of one of them, as a header or TMX does. "
        "It does not, or it cannot be read: try it with one model alone."
    )
