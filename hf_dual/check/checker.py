"""Checking anyone's translations, without a reference."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from hf_dual.check import evidence
from hf_dual.data.filters import UNSPACED_LETTER
from hf_dual.data.request import Pair
from hf_dual.data.text import SURROGATE
from hf_dual.data.words import composed
from hf_dual.decoding.copies import untranslated
from hf_dual.decoding.engines.choice import EngineChoice
from hf_dual.decoding.word_scores import WordScorer
from hf_dual.errors import InputError
from hf_dual.models.pair import DualModel
from hf_dual.text.loops import loops
from hf_dual.text.numbers import changed_numbers

_HUGE = 10_000  # characters
Marked = list[tuple[str, bool]]  # words, each with the space before it, and whether the other sentence lacks them


class Finding(NamedTuple):
    source: Marked
    translation: Marked
    hallucination_score: float | None
    omission_score: float | None
    flags: list[str]

    def as_json(self) -> dict[str, Any]:
        scores = {"hallucination_score": self.hallucination_score, "omission_score": self.omission_score}
        return scores | {"omitted": _listed(self.source), "unsupported": _listed(self.translation), "flags": self.flags}


class DualChecker:
    """Finds what translations into `tgt_lang`, from any system, have lost or invented.

    Args:
        model: The pair. It needs no language models and no tuning.
        tgt_lang: The language of the translations.
        engine: "auto", "transformers" or "ctranslate2".
        compute_type: "float32", or "int8" with CTranslate2.
        batch_size: The most sentences in one batch.

    Example:
        >>> checker = DualChecker(pair, tgt_lang="de")
    """

    def __init__(
        self,
        model: DualModel,
        tgt_lang: str,
        *,
        engine: str = "auto",
        compute_type: str = "float32",
        batch_size: int | None = None,
    ) -> None:
        self._choice = EngineChoice(engine, compute_type, batch_size=batch_size)
        self._directions = model.translators(tgt_lang)

    def check(self, sources: Sequence[str], translations: Sequence[str]) -> list[dict[str, Any]]:
        """Judge each translation against its source.

        Args:
            sources: The sentences that were translated.
            translations: One for each source.

        Returns:
            For each, `hallucination_score` and `omission_score` (from 0 to 1, higher is worse, and None for a row
            that is too long for a model), the source's `omitted` words, the translation's `unsupported` words, and
            its `flags`: "hallucination", "omission", "copy", "loop", "numbers" or "too_long".

        Example:
            >>> checker.check(["The old dog sleeps."], ["Der Hund schläft."])[0]["omitted"]
        """
        if isinstance(sources, str) or isinstance(translations, str) or len(sources) != len(translations):
            raise InputError("Give a list of sources, and a list with one translation for each of them.")
        for text in (*sources, *translations):
            if not isinstance(text, str) or SURROGATE.search(text):
                raise InputError(f"Only strings of valid Unicode can be checked, but one text is {text!r}.")
        rows = [(source.strip(), text.strip()) for source, text in zip(sources, translations, strict=True)]
        return [finding.as_json() for finding in self.findings(rows)]

    def findings(self, rows: Sequence[Pair]) -> list[Finding]:
        """What `check` gives, with every word of both sentences, for showing the marked ones in their place.

        Args:
            rows: `(source, translation)` tuples.

        Returns:
            For each, the scores, the flags, and as `source` and `translation` lists of `(word, is_marked)`.

        Example:
            >>> checker.findings([("The old dog sleeps.", "Der Hund schläft.")])[0].source
        """
        rows = list(zip(composed(x for x, _ in rows), composed(y for _, y in rows), strict=True))
        are_huge = [self._is_huge(row) for row in rows]
        judged = iter(self._judged([row for row, is_huge in zip(rows, are_huge, strict=True) if not is_huge]))
        return [
            Finding([(x, False)], [(y, False)], None, None, ["too_long"]) if is_huge else next(judged)
            for (x, y), is_huge in zip(rows, are_huge, strict=True)
        ]

    def _is_huge(self, row: Pair) -> bool:
        """Whether it is a whole document that no model can read, and that the other checks would take long over."""
        forward = self._directions[0]
        return max(map(len, row)) > _HUGE and not forward.fits(forward.encode([row])[0])

    def _judged(self, rows: Sequence[Pair]) -> list[Finding]:
        forward, reverse = (WordScorer(direction, self._choice) for direction in self._directions)
        sides = evidence.judge(reverse, [(y, x) for x, y in rows]), evidence.judge(forward, rows)
        findings, languages = [], (forward.direction.source_lang, forward.direction.target_lang)
        for row, x, y, is_copy in zip(rows, *sides, untranslated(*self._directions, rows, self._choice), strict=True):
            scores = {fault: None if math.isnan(score) else score for fault, score in evidence.scores(x, y).items()}
            flags = {fault: (score or 0) >= evidence.THRESHOLDS[fault] for fault, score in scores.items()}
            flags |= {"copy": is_copy, "loop": loops(*row), "numbers": changed_numbers(*row, languages)}
            flags["too_long"] = None in scores.values()
            raised = [name for name, is_raised in flags.items() if is_raised]
            findings.append(Finding(x.marked, y.marked, scores["hallucination"], scores["omission"], raised))
        return findings


def _listed(words: Marked) -> list[str]:
    """In a script without spaces, marked letters that stand together make one entry."""
    listed: list[str] = []
    for is_marked, run in groupby(words, key=lambda word: word[1]):
        for number, (word, _) in enumerate(run if is_marked else ()):
            goes_on = number and UNSPACED_LETTER.match(word)
            listed.append(listed.pop() + word if goes_on else word.lstrip())
    return listed
