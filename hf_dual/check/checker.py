"""Checking anyone's translations, without a reference."""

import math
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

from hf_dual.check import evidence
from hf_dual.check.formal import Consistency, formal_flags, parts_of
from hf_dual.check.known_words import Marked, word_notes
from hf_dual.check.thresholds import find_thresholds
from hf_dual.data.filters import UNSPACED_LETTER
from hf_dual.data.request import SentencePair
from hf_dual.data.text import SURROGATE
from hf_dual.data.words import Words, composed, split_words
from hf_dual.decoding.copies import untranslated
from hf_dual.decoding.word_scores import WordScorer
from hf_dual.engines.choice import open_engines
from hf_dual.errors import InputError
from hf_dual.models.base import BaseDualModel
from hf_dual.text.language import LanguageJudge
from hf_dual.text.loops import loops
from hf_dual.text.numbers import Numbers
from hf_dual.text.resources import open_glossary

_HUGE = 10_000  # characters


class Finding(NamedTuple):
    source: Marked
    translation: Marked
    hallucination_score: float | None
    omission_score: float | None
    flags: list[str]
    missing_terms: list[str] | None = None  # with a glossary
    unknown_words: list[str] | None = None  # of the source, where the translation is the dual model's own
    wrong_numbers: tuple[list[str], list[str]] | None = None  # of the source and of the translation

    def as_json(self) -> dict[str, Any]:
        scores = {"hallucination_score": self.hallucination_score, "omission_score": self.omission_score}
        words = {"omitted": _listed(self.source), "unsupported": _listed(self.translation)}
        terms = {} if self.missing_terms is None else {"missing_terms": self.missing_terms}
        unknown = {"unknown_words": self.unknown_words} if self.unknown_words else {}
        return scores | words | terms | unknown | {"flags": self.flags}


class DualChecker:
    """Finds what translations into `tgt_lang`, from any system, have lost or invented.

    Args:
        model: The dual model. It needs no language models and no tuning.
        tgt_lang: The language of the translations.
        glossary: A file or a dict of the terms that they must use.
        engine: "auto", "transformers" or "ctranslate2".
        compute_type: "float32", or "int8" with CTranslate2.
        batch_size: The most sentences in one batch.

    Example:
        >>> checker = DualChecker(model, tgt_lang="de")
    """

    judges_own = False  # whether the translations are the dual model's, which cannot know a word that it has never seen

    def __init__(
        self,
        model: BaseDualModel,
        tgt_lang: str,
        *,
        glossary: Any = None,
        engine: str = "auto",
        compute_type: str = "float32",
        batch_size: int | None = None,
    ) -> None:
        # For each call, since the model may train in between.
        self._opened = partial(open_engines, model, engine=engine, compute_type=compute_type, batch_size=batch_size)
        self._tgt_lang, self._directions, judge = (
            tgt_lang,
            self._opened().translators(tgt_lang),
            LanguageJudge(model, tgt_lang),
        )
        self._numbers, is_forward = Numbers.of(model, tgt_lang), model.config.is_forward(tgt_lang)
        self._glossary = None if glossary is None else open_glossary(glossary, judge, is_forward)
        self.thresholds: dict[str, float] | None = model.config.check_thresholds.get(self._directions[0].label)

    def calibrate(self, rows: Sequence[SentencePair], are_right: bool = False) -> None:
        """Set the `thresholds`. A checker whose model has none does this by itself, with the first rows that suffice.

        Args:
            rows: `(source, translation)` tuples.
            are_right: Whether they are known to be right, as a validation set is.

        Example:
            >>> checker.calibrate(pairs, are_right=True)
        """
        bare = [(parts_of(x).words, parts_of(y).words) for x, y in rows if max(len(x), len(y)) <= _HUGE]
        found = find_thresholds(bare, lambda some: list(map(evidence.scores, *self._sides(some))), are_right)
        self.thresholds = found or self.thresholds

    def check(self, sources: Sequence[str], translations: Sequence[str]) -> list[dict[str, Any]]:
        """Judge each translation against its source.

        Args:
            sources: The sentences that were translated.
            translations: One for each source.

        Returns:
            For each, `hallucination_score` and `omission_score` (from 0 to 1, higher is worse, and None for a row
            that is too long for a model), the source's `omitted` words, the translation's `unsupported` words, and
            its `flags`: "hallucination", "omission", "copy", "untranslated", "loop", "numbers", "placeholders", "tags",
            "urls", "terms", "inconsistent" or "too_long".
            With a glossary, `missing_terms` names those that it lacks.

        Example:
            >>> checker.check(["The old dog sleeps."], ["Der Hund schläft."])[0]["omitted"]
        """
        if isinstance(sources, str) or isinstance(translations, str) or len(sources) != len(translations):
            raise InputError("Give a list of sources, and a list with one translation for each of them.")
        for text in (*sources, *translations):
            if not isinstance(text, str) or SURROGATE.search(text):
                raise InputError(f"Only strings of valid Unicode can be checked, but one text is {text!r}.")
        rows = [(source.strip(), text.strip()) for source, text in zip(sources, translations, strict=True)]
        return [finding.as_json() for finding in self.findings(rows, Consistency(rows))]

    def findings(self, rows: Sequence[SentencePair], consistency: Consistency | None = None) -> list[Finding]:
        """What `check` gives, with every word of both sentences, for showing the marked ones in their place.

        Args:
            rows: `(source, translation)` tuples.
            consistency: Of the whole delivery, if the rows are to be compared with it.

        Returns:
            For each, the scores, the flags, and as `source` and `translation` lists of `(word, is_marked)`.

        Example:
            >>> checker.findings([("The old dog sleeps.", "Der Hund schläft.")])[0].source
        """
        rows = list(zip(composed(x for x, _ in rows), composed(y for _, y in rows), strict=True))
        if self.thresholds is None:
            self.calibrate(rows)
        are_huge = [self._is_huge(row) for row in rows]
        judged = iter(
            self._judged([row for row, is_huge in zip(rows, are_huge, strict=True) if not is_huge], consistency)
        )
        return [
            Finding([(x, False)], [(y, False)], None, None, ["too_long"]) if is_huge else next(judged)
            for (x, y), is_huge in zip(rows, are_huge, strict=True)
        ]

    def _is_huge(self, row: SentencePair) -> bool:
        """Whether it is a whole document that no model can read, and that the other checks would take long over."""
        forward = self._directions[0]
        return max(map(len, row)) > _HUGE and not forward.fits(forward.encode([row])[0])

    def _sides(self, rows: Sequence[SentencePair]) -> tuple[list[evidence.Side], list[evidence.Side]]:
        forward, reverse = map(WordScorer, self._opened().translators(self._tgt_lang))
        return evidence.judge(reverse, [(y, x) for x, y in rows]), evidence.judge(forward, rows)

    def _judged(self, rows: Sequence[SentencePair], consistency: Consistency | None) -> list[Finding]:
        """The models see the words alone, since markup that is the same on both sides would vouch for any of them."""
        parts = [(parts_of(x), parts_of(y)) for x, y in rows]
        bare, findings = [(x.words, y.words) for x, y in parts], []
        copies, thresholds = (
            untranslated(*self._opened().translators(self._tgt_lang), bare),
            self.thresholds or evidence.THRESHOLDS,
        )
        for row, own, words, x, y, is_copy in zip(rows, parts, bare, *self._sides(bare), copies, strict=True):
            scores = {fault: None if math.isnan(score) else score for fault, score in evidence.scores(x, y).items()}
            missing = self._missing_terms(x.words, words[1])
            flags = {fault: (score or 0) > thresholds[fault] for fault, score in scores.items()}
            flags |= {"copy": is_copy, "loop": loops(*words)} | formal_flags(own[0], own[1], self._numbers)
            flags |= {"terms": bool(missing), "inconsistent": bool(consistency and consistency.is_broken_by(row[0]))}
            notes = word_notes(x, y, self._directions[0].lexicon, self._directions[1].lexicon, self.judges_own)
            flags |= {"unknown": bool(notes.unknown), "untranslated": bool(notes.untranslated) and not is_copy}
            flags["too_long"] = None in scores.values()
            raised = [name for name, is_raised in flags.items() if is_raised]
            differing = self._numbers.compare(*words) if flags["numbers"] else ([], [])
            lost, new = (
                [text[own.start : own.end] for own in some] for text, some in zip(words, differing, strict=True)
            )
            shown = (
                _with_markup(row[0], _marking(notes.source, lost)),
                _with_markup(row[1], _marking(notes.translation, new)),
            )
            findings.append(
                Finding(
                    *shown, scores["hallucination"], scores["omission"], raised, missing, notes.unknown, (lost, new)
                )
            )
        return findings

    def _missing_terms(self, source: Words, translation: str) -> list[str] | None:
        if not self._glossary:
            return None
        return [match.term.targets[0] for match in self._glossary.unused(self._glossary.matches(source), translation)]


def store_thresholds(model: BaseDualModel, validation: Sequence[SentencePair]) -> None:
    """In the dual model's config, if the validation set is large enough."""
    for direction in model.directions:
        checker = DualChecker(model, direction.target_lang)
        checker.calibrate(direction.oriented(validation), are_right=True)
        if checker.thresholds:
            model.config.check_thresholds = model.config.check_thresholds | {direction.label: checker.thresholds}


def _marking(words: Marked, texts: list[str]) -> Marked:
    """With the words of these `texts` marked too."""
    marked, bare = list(words), [word.lstrip() for word, _ in words]
    for wanted in ([word.lstrip() for word in split_words(text)] for text in texts):
        for start in (at for at in range(len(bare)) if bare[at : at + len(wanted)] == wanted):
            marked[start : start + len(wanted)] = [(word, True) for word, _ in words[start : start + len(wanted)]]
    return marked


def _with_markup(text: str, marked: Marked) -> Marked:
    """The words of the whole text, of which those outside its markup have their marks."""
    words = split_words(text)
    if words == [word for word, _ in marked]:
        return marked
    matcher = SequenceMatcher(None, [word.lstrip() for word in words], [word.lstrip() for word, _ in marked], False)
    places = {a + step: b + step for a, b, size in matcher.get_matching_blocks() for step in range(size)}
    return [(word, index in places and marked[places[index]][1]) for index, word in enumerate(words)]


def _listed(words: Marked) -> list[str]:
    """In a script without spaces, marked letters that stand together make one entry."""
    listed: list[str] = []
    for is_marked, run in groupby(words, key=lambda word: word[1]):
        for number, (word, _) in enumerate(run if is_marked else ()):
            goes_on = number and UNSPACED_LETTER.match(word)
            listed.append(listed.pop() + word if goes_on else word.lstrip())
    return listed
