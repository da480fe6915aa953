"""What the checker says of a dual model's own translations, so that a reviser can start with the worst."""

from collections.abc import Sequence
from itertools import islice, repeat
from typing import Any, NamedTuple

from hf_dual.check.checker import DualChecker
from hf_dual.text.translator import LineTranslation, LineTranslator


class Confidence(NamedTuple):
    """Of a line or a passage: the worst scores of its sentences, and all of their flags."""

    hallucination_score: float | None
    omission_score: float | None
    flags: list[str]
    sentences: list[dict[str, Any]]

    def __str__(self) -> str:
        scores = {"hallucination": self.hallucination_score, "omission": self.omission_score}
        listed = ", ".join(f"{name} {score:.2g}" for name, score in scores.items() if score is not None)
        return f"Scores: {listed or 'none'}. Flags: {', '.join(self.flags) or 'none'}."


def confidences(checker: DualChecker, results: Sequence[LineTranslation]) -> list[Confidence]:
    rows = [row for result in results for row in result.sentences]
    findings, judged = zip(rows, checker.findings(rows), strict=True), []
    for result in results:
        own = [
            {"source": x, "translation": y} | finding.as_json()
            for (x, y), finding in islice(findings, len(result.sentences))
        ]
        worst: list[Any] = [
            max((sentence[key] for sentence in own if sentence[key] is not None), default=None)
            for key in Confidence._fields[:2]
        ]
        judged.append(
            Confidence(worst[0], worst[1], list(dict.fromkeys(f for sentence in own for f in sentence["flags"])), own)
        )
    return judged


def checker_for(translator: LineTranslator) -> DualChecker:
    checker = DualChecker(translator.decoder.model, translator.decoder.tgt_lang, glossary=translator.glossary)
    checker.judges_own = True
    return checker


def records(
    translator: LineTranslator, results: Sequence[LineTranslation], checker: DualChecker | None, has_n_best: bool
) -> list[Any]:
    """Each line as JSON: its translation, or a list of its best, of which the first has what is known of the line."""
    found: list[Any] = []
    for result, confidence in zip(results, confidences(checker, results) if checker else repeat(None), strict=False):
        own = [{"translation_text": result.text}]
        own = list(map(translator.decoder.ranker.record, result.ranked)) if has_n_best else own
        first: dict[str, Any] = own[0]
        first |= {"from_memory": result.is_from_memory} if translator.memory else {}
        first |= confidence._asdict() | {"doubts": sorted(map(str, result.doubts))} if confidence else {}
        found.append(own if has_n_best else first)
    return found
