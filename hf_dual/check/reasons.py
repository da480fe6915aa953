"""Why a translation is flagged, in words, and how grave that is."""

import math
from collections.abc import Mapping

from hf_dual.check.checker import Finding

# For each flag its gravity and its words. A translation of gravity 3 is useless, and one of 2 misleads its reader.
_FLAGS = {
    "hallucination": (3, "much of the translation seems to be made up"),
    "copy": (3, "the text was not translated"),
    "loop": (3, "the translation repeats itself"),
    "omission": (2, "a part of the source seems to be missing"),
    "numbers": (2, "the numbers differ"),
    "placeholders": (2, "the placeholders differ"),
    "tags": (2, "the tags differ"),
    "urls": (2, "the addresses differ"),
    "terms": (2, "a term of the glossary is missing"),
    "untranslated": (1, "a word was left untranslated"),
    "unknown": (1, "the model has never seen some of these words"),
    "inconsistent": (1, "another row translates the same source differently"),
    "too_long": (1, "the text is too long to be checked"),
}


def reasons(finding: Finding, thresholds: Mapping[str, float] | None = None) -> dict[str, str]:
    """By flag, the gravest first. With `thresholds`, a score that has raised a flag is set beside its own."""
    details = {"terms": ", ".join(finding.missing_terms or ()), "unknown": ", ".join(finding.unknown_words or ())}
    details["numbers"] = " against ".join(", ".join(side) or "none" for side in finding.wrong_numbers or ())
    for fault, score in _scores(finding).items() if thresholds else ():
        details[fault] = f"score {score:.3g}, where this model's threshold is {(thresholds or {})[fault]:.3g}"
    return {
        flag: words + (f" ({details[flag]})" if details.get(flag) else "")
        for flag, (_, words) in _FLAGS.items()
        if flag in finding.flags
    }


def severity(finding: Finding, thresholds: Mapping[str, float]) -> tuple[int, float]:
    """Its gravest flag, and then how far a score lies above its own threshold, in log-odds. Each flag adds to that."""
    excess = max((_logit(score) - _logit(thresholds[fault]) for fault, score in _scores(finding).items()), default=0)
    return max((_FLAGS[flag][0] for flag in finding.flags), default=0), excess + len(finding.flags)


def _scores(finding: Finding) -> dict[str, float]:
    scores = {"hallucination": finding.hallucination_score, "omission": finding.omission_score}
    return {fault: score for fault, score in scores.items() if score is not None}


def _logit(score: float) -> float:
    return math.log((score + 1e-9) / (1 - score + 1e-9))
