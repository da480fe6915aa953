"""The part of a dual model that deals in text and token ids, and needs no torch.

Decoding, translating and checking know only these classes. `DualModel` fills them with transformers' models, and an
export with CTranslate2's.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from hf_dual.data.batching import token_batches
from hf_dual.data.conventions import Conventions
from hf_dual.data.languages import parse_tag
from hf_dual.data.request import SentencePair
from hf_dual.data.text import LINE_BREAKS
from hf_dual.data.words import plain
from hf_dual.phrases.decoder import PhraseDecoder
from hf_dual.phrases.lexicon import Lexicon

Side = TypeVar("Side")
Tally = Callable[[int], object]  # is told the size of each batch that is done

TARGET_TOKEN = re.compile(r">>[^<>\s]+<<")  # with which OPUS-MT's prefix chooses a language
MOST_LOGITS = 2**27  # in one batch that is scored
_STEP_SCORES = 2**26  # each step of a search holds several scores for every beam and token of the vocabulary


class Example(NamedTuple):
    """The token ids that a model is given, and those that it predicts. A language model is given none."""

    source: list[int]
    target: list[int]


class BeamHypothesis(NamedTuple):
    """Its tokens through EOS, and their log-probability if the search knows it truly."""

    ids: list[int]
    log_p: float | None = None


class Engine(Protocol):
    """What runs a model. Every example and every source that it is given fits the model."""

    def score(self, examples: Sequence[Example]) -> list[float]:
        """The log-probability of each target."""

    def score_tokens(self, examples: Sequence[Example]) -> list[list[float]]:
        """The log-probability of each token of each target."""

    def search(
        self, sources: Sequence[list[int]], num_beams: int, no_repeat: int = 0, on_batch: Tally = int
    ) -> list[list[BeamHypothesis]]:
        """Each source's hypotheses, best first by log-probability per token. No `no_repeat` tokens come twice."""


class BaseScorer:
    """A model that gives rows of text their log-probabilities."""

    model: Any
    eos: int  # which ends what the model writes
    text_eos: int  # the tokenizer's, which differs in a chat model
    unk: int | None
    vocab_size: int
    max_length: int
    open_engine: Callable[[], Engine]
    encode: Callable[[Sequence[Any]], list[Example]]

    @property
    def engine(self) -> Engine:
        return self.open_engine()

    def tokenize(self, texts: list[str], role: str, special: bool) -> list[list[int]]:
        """As sources, or with the `role` "text_target" as targets; if `special`, with the tokens around a text."""
        raise NotImplementedError

    def score_examples(self, examples: Sequence[Example]) -> list[float]:
        """Equal examples are scored once, and one that is too long for the model gets NaN."""
        keys = [tuple(map(tuple, example)) for example in examples]
        distinct = {key: example for key, example in zip(keys, examples, strict=True) if self.fits(example)}
        scores = dict(zip(distinct, self.engine.score([*distinct.values()]) if distinct else [], strict=True))
        return [scores.get(key, math.nan) for key in keys]

    @cached_property
    def unsplittable(self) -> list[str]:
        raise NotImplementedError

    def fits(self, example: Example) -> bool:
        return max(map(len, example)) <= self.max_length

    def score(self, rows: Sequence[Any]) -> list[float]:
        """Give each row its log-probability, without dropout.

        Args:
            rows: `(source, target)` tuples for a direction, or sentences for a language model.

        Returns:
            For each row, the nats of its whole sentence through EOS, or NaN where it is too long for the model.

        Example:
            >>> model.xy.score([("The dog sleeps.", "Der Hund schläft.")])
        """
        return self.score_examples(self.encode(rows))

    def token_ids(
        self, texts: Sequence[str], role: str = "text", special: bool = True, eos: bool = True
    ) -> list[list[int]]:
        """Of the `plain` text. A literal `</s>` or `<pad>` in the text is tokenised as text."""

        def encode(distinct: list[str]) -> list[list[int]]:
            read = [plain(text) for text in distinct]
            for token in self.unsplittable:
                read = [text.replace(token, f"{token[0]} {token[1:]}") for text in read]
            return self.tokenize(read, role, special) if read else []

        last = self.text_eos
        return [[*ids, last] if eos and ids[-1:] != [last] else ids for ids in _once_each(encode, texts)]


def _once_each(encode: Callable[[list[str]], list[list[int]]], texts: Sequence[str]) -> list[list[int]]:
    """Many candidates have one source, so equal texts are encoded once. Each still gets a list of its own."""
    distinct = list(dict.fromkeys(texts))
    encoded = dict(zip(distinct, encode(distinct), strict=True))
    return [[*encoded[text]] for text in texts]


class BaseLanguageModel(BaseScorer):
    is_borrowed = False  # whether its model may be one that a direction trains, and so must not be marked as frozen

    def encode(self, rows: Sequence[str]) -> list[Example]:
        return [Example([], ids) for ids in self.token_ids(rows, special=False)]


class BaseDirection(BaseScorer):
    name: str
    label: str
    source_lang: str
    target_lang: str
    prefix: str
    tags: list[str]
    prompt: list[int]
    max_source_length: int

    is_encoder_decoder = True
    lexicon: Lexicon | None = None
    phrases: Callable[[], PhraseDecoder] | None = None  # gives its phrase table, which may have to be read first
    max_new_tokens: int | None = None  # a limit in place of each sentence's own

    def decode(self, sequences: Sequence[list[int]]) -> list[str]:
        """Each as one line, with U+FFFD in place of `<unk>`."""
        raise NotImplementedError

    def unknown_characters(self, counts: Counter[str]) -> Counter[str]:
        """Those that become `<unk>` in a source."""
        raise NotImplementedError

    @cached_property
    def tokens_per_token(self) -> int:
        raise NotImplementedError

    def oriented(self, pairs: Sequence[tuple[Side, Side]]) -> list[tuple[Side, Side]]:
        """Pairs (x, y) as this direction's (source, target)."""
        return [(x, y) if self.name == "xy" else (y, x) for x, y in pairs]

    def encode_sources(self, sources: Sequence[str]) -> list[list[int]]:
        return self.token_ids([self.prefix + source for source in sources], eos=not self.tags)  # mBART's tag is last

    def substituted(self, sources: Sequence[str]) -> list[str]:
        """With their rare words translated by the lexicon, unless that makes one too long for the model."""
        if not self.lexicon:
            return list(sources)
        substituted = {source: self.lexicon.substituted(source) for source in sources}
        long = [source for source, text in substituted.items() if len(text.encode()) + 8 > self.max_source_length]
        for source, ids in zip(long, self.encode_sources([substituted[source] for source in long]), strict=True):
            substituted[source] = source if len(ids) > self.max_source_length else substituted[source]
        return [substituted[source] for source in sources]

    def encode_targets(self, targets: Sequence[str]) -> list[list[int]]:
        """The tokens that the decoder predicts: a tag is not among them, since it is given."""
        return self.token_ids(targets, "text_target", special=not self.tags)

    def encode(self, rows: Sequence[SentencePair]) -> list[Example]:
        return list(map(Example, self.encode_sources([x for x, _ in rows]), self.encode_targets([y for _, y in rows])))

    def fits(self, example: Example) -> bool:
        source, target = example
        return max(len(source), len(self.prompt) - 1 + len(target)) <= self.max_length

    def length_limit(self, source: list[int]) -> int:
        """The most tokens of a translation, with EOS. Each sentence has its own, so its batch makes no difference."""
        own = max(3, self.tokens_per_token) * len(source) + 11 - len(self.prompt)
        return min(self.max_new_tokens or own, self.max_length - len(self.prompt))

    def search_batches(
        self, sources: Sequence[list[int]], beams: int, tokens: int, max_rows: int | None
    ) -> list[list[int]]:
        fitting = max(1, _STEP_SCORES // (beams * self.vocab_size))
        return token_batches(list(map(len, sources)), tokens // beams, min(fitting, max_rows or fitting))


class BasePromptedDirection(BaseDirection):
    """A decoder-only model, which reads its source between the two parts of a prompt."""

    before: str
    after: str
    space: str  # before a translation
    special: re.Pattern[str]  # finds the special tokens

    is_encoder_decoder = False

    def bare_ids(self, texts: list[str]) -> list[list[int]]:
        """With special tokens where the texts spell them, and nowhere else."""
        raise NotImplementedError

    def encode_sources(self, sources: Sequence[str]) -> list[list[int]]:
        def encode(distinct: list[str]) -> list[list[int]]:
            return self.bare_ids([self.before + self._as_text(source) + self.after for source in distinct])

        return _once_each(encode, sources)

    def encode_targets(self, targets: Sequence[str]) -> list[list[int]]:
        """As they are split after the prompt, which for SentencePiece differs from the start of a text."""
        texts = [self.space * bool(target) + self._as_text(target) for target in targets]
        lead, *encoded = self.bare_ids([self.after + text for text in ("", *texts)])
        return [
            [*(ids[len(lead) :] if ids[: len(lead)] == lead else self.bare_ids([text])[0]), self.eos]
            for text, ids in zip(texts, encoded, strict=True)
        ]

    def fits(self, example: Example) -> bool:
        return sum(map(len, example)) <= self.max_length

    def length_limit(self, source: list[int]) -> int:
        own = max(5, self.tokens_per_token) * (len(source) - self._prompt_length) + 10
        return max(1, min(self.max_new_tokens or own, self.max_length - len(source)))

    @cached_property
    def _prompt_length(self) -> int:
        return len(self.encode_sources([""])[0])

    def _as_text(self, text: str) -> str:
        """A special token in somebody's sentence must not end the turn, so it gets a space inside."""
        return self.special.sub(lambda found: f"{found[0][0]} {found[0][1:]}", plain(text))


AnyDirection = TypeVar("AnyDirection", bound=BaseDirection)
AnyLanguageModel = TypeVar("AnyLanguageModel", bound=BaseLanguageModel)


class BaseDualModel(Generic[AnyDirection, AnyLanguageModel]):
    config: Any
    xy: AnyDirection
    yx: AnyDirection
    lms: tuple[AnyLanguageModel, ...]
    has_engines = False  # whether `open_engines` has chosen them

    @property
    def directions(self) -> tuple[AnyDirection, AnyDirection]:
        return self.xy, self.yx

    def translators(self, tgt_lang: str) -> tuple[AnyDirection, AnyDirection]:
        """The direction into `tgt_lang`, and the one back."""
        return (self.xy, self.yx) if self.config.direction(tgt_lang) == self.xy.label else (self.yx, self.xy)

    def by_direction(self, pairs: Sequence[SentencePair]) -> list[tuple[AnyDirection, list[str], list[str]]]:
        """Each direction with its sources and its references."""
        xs, ys = [x for x, _ in pairs], [y for _, y in pairs]
        return [(self.xy, xs, ys), (self.yx, ys, xs)]

    def score(self, pairs: Sequence[SentencePair]) -> list[dict[str, float]]:
        """Score sentence pairs with all the models.

        Args:
            pairs: `(x, y)` tuples.

        Returns:
            For each, `log_p_y_given_x`, `log_p_x_given_y` and, if there are language models, `log_p_x`, `log_p_y`
            and `gap`. A value is NaN where a sentence is too long for the model in question.

        Example:
            >>> model.score([("The dog sleeps.", "Der Hund schläft.")])[0]["gap"]
        """
        from hf_dual.losses import duality_gap  # which imports torch

        columns = [direction.score(direction.oriented(pairs)) for direction in self.directions]
        columns += [lm.score(texts) for lm, texts in zip(self.lms, zip(*pairs, strict=True), strict=False)]
        names = "log_p_y_given_x", "log_p_x_given_y", "log_p_x", "log_p_y"
        scores = [dict(zip(names, values, strict=False)) for values in zip(*columns, strict=True)]
        return [{**score, "gap": duality_gap(**score)} for score in scores] if self.lms else scores

    def variety(self, tgt_lang: str) -> str:
        """The target's code as it was given if that says more, as de-CH does for a model's de, or else the model's."""
        own = self.translators(tgt_lang)[0].target_lang
        given, known = parse_tag(tgt_lang), parse_tag(own)
        return tgt_lang if given and known and given.subtags > known.subtags else own

    def conventions(self, lang: str) -> Conventions:
        return Conventions(**self.config.conventions.get(lang, {}))

    def language_model(self, lang: str) -> AnyLanguageModel | None:
        return dict(zip(self.config.languages, self.lms, strict=False)).get(lang)


def first_lines(texts: Iterable[str]) -> list[str]:
    return [LINE_BREAKS.split(text.strip())[0].strip() for text in texts]
