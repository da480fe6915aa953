"""Noticing a sentence that is in the target language already."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

from hf_dual.data.filters import count_words
from hf_dual.data.languages import parse_tag
from hf_dual.data.words import split_words
from hf_dual.models.base import BaseDualModel

# A sentence must cost so many nats less in the target language, and at most that share of its nats in the source's.
_NATS, _SHARE = 12.0, 0.85
_NATS_WITHOUT_NAMES = 3.0
_LANGID_CODES = {"fil": "tl", "nb": "no"}


class LanguageJudge:
    """It asks the dual model's language models, or without them py3langid, if that knows both languages."""

    def __init__(self, model: BaseDualModel, tgt_lang: str) -> None:
        direction = model.translators(tgt_lang)[0]
        self.languages = direction.source_lang, direction.target_lang
        codes = [tag.language if (tag := parse_tag(language)) else "" for language in self.languages]
        self._codes = [_LANGID_CODES.get(code, code) for code in codes]
        self.variety = model.variety(tgt_lang)
        self.lexicons = [way.lexicon for way in model.translators(tgt_lang) if way.lexicon]
        lms = [lm for language in self.languages if (lm := model.language_model(language))]
        # A larger model finds any text more probable, and one model for both languages cannot tell them apart.
        are_alike = len(lms) == 2 and lms[0].vocab_size == lms[1].vocab_size and not any(lm.is_borrowed for lm in lms)
        self.lms = lms if are_alike and lms[0].model is not lms[1].model else []

    @property
    def can_tell(self) -> bool:
        return bool(self.lms or _identifier(frozenset(self._codes)))

    def are_translated(self, sentences: Sequence[str]) -> list[bool]:
        """Names say little about the language around them, so the words without a capital must agree."""
        small = {text: " ".join(word for word in text.split() if word == word.lower()) for text in sentences}
        texts = [text for text in small if count_words(text) >= 2 and any(map(str.isalpha, small[text]))]
        texts = [text for text in texts if self._has_the_words(small[text])]
        scored = zip(texts, self.log_probs(texts), strict=True)
        texts = [text for text, (source, target) in scored if target > max(source + _NATS, _SHARE * source)]
        scored = zip(texts, self.log_probs([small[text] for text in texts]), strict=True)
        found = {text for text, (source, target) in scored if target > source + _NATS_WITHOUT_NAMES}
        return [text in found for text in sentences]

    def _has_the_words(self, text: str) -> bool:
        """Whether more of them are the target's. Both lexicons come from the same sentences, so neither is favoured."""
        words = [word.lstrip() for word in split_words(text)] if self.lexicons else []
        known = [sum(math.log1p(lexicon.units.get(word, 0)) for word in words) for lexicon in self.lexicons]
        return len(known) < 2 or known[1] > known[0]

    def log_probs(self, texts: Sequence[str]) -> list[tuple[float, float]]:
        """Of each text in the source and in the target language. They are equal where nothing can tell."""
        if self.lms and texts:
            return list(zip(self.lms[0].score(texts), self.lms[1].score(texts), strict=True))
        if not (texts and self.can_tell):
            return [(0.0, 0.0)] * len(texts)
        (source, target), identifier = self._codes, _identifier(frozenset(self._codes))
        return [(scores[source], scores[target]) for scores in (dict(identifier.rank(text)) for text in texts)]


@cache
def _identifier(codes: frozenset[str]) -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier  # whose model takes a second to unpack

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE)
    if len(codes.intersection(identifier.nb_classes)) < 2:
        return None
    identifier.set_languages(list(codes))
    return identifier
