"""The numbers that a plan starts from: those of each method, and the presets of model sizes and rates."""

import math
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

from hf_dual.models.backbones import GruSize, LanguageModelSize, MarianSize

# Multi30k's training set, on which the tiny preset was tuned; other sizes scale from it by a power law.
_REFERENCE_TOKENS = 470_000

FINE_TUNING_LEARNING_RATE, ADAPTER_LEARNING_RATE = 5e-5, 5e-4
MUON_RATE_FACTOR = 2  # against AdamW's rate for a Marian
TINY_WIDTH, WIDEST = 128, 512
MOST_LM_BUDGET = 2  # with more, they would only learn a small corpus by heart
# The generated corpus is learnt long before the number of epochs that real text of its size needs.
GENERATED_EPOCHS, GENERATED_LM_EPOCHS = 9, 2


@dataclass(frozen=True)
class Method:
    """These defaults are dual supervised learning as it was published."""

    epochs: float = 14  # of the warm start and the dual stage together, on a corpus of the reference's size
    epochs_exponent: float = 0.5  # by which a larger corpus gets fewer
    most_epochs: float = 100
    dual_share: float = 0.2  # of the translators' steps; the warm start has the rest
    dual_rate_share: float = 0.3  # of the warm start's learning rate
    dual_warmup: float = 0.2
    decay_share: float = 1.0
    muon: bool = False
    primes_marians: bool = False
    vocabulary_share: float = 1.0
    tie_directions: bool = False
    min_vocab_size: int = 0
    max_dropout: float = 1.0  # of a Marian
    dual_dropout: float | None = None
    fresh_epochs: float = 0  # up to which a stage has no dropout; at twice as many it has all
    r_drop: float = 0.0
    lambda_xy: float = 0.01
    lambda_yx: float = 0.01
    phrase_share: float = 0.0
    chain_share: float = 0.0
    hint_share: float = 0.0
    copy_attention: float = 0.0
    validation_sentences: int | None = None
    plateau_patience: int = 0
    has_phrase_table: bool = False
    has_round_trip: bool = False  # whenever there is monolingual text
    most_lm_steps: float = math.inf  # of each, at a budget of 1
    has_lms: bool = True  # even where nothing needs them but dual inference

    def usual_epochs(self, arch: str, tokens: float, fewest: float) -> float:
        """The GRU needs far fewer than a transformer."""
        reference = 0.4 * self.epochs if arch == "gru" else self.epochs
        return clamp(reference * (_REFERENCE_TOKENS / tokens) ** self.epochs_exponent, fewest, self.most_epochs)

    def dropout_share(self, epochs: float) -> float:
        """Dropout slows a small model so much that it pays only once the same text has come many times."""
        return clamp(epochs / self.fresh_epochs - 1, 0, 1) if self.fresh_epochs else 1


PAPER = Method()
# The duality term has only ever harmed pretrained models.
FINE_TUNING = Method(lambda_xy=0.0, lambda_yx=0.0, has_lms=False, has_round_trip=True)
FROM_SCRATCH = Method(
    epochs=24,
    epochs_exponent=0.27,
    most_epochs=70,
    dual_share=0.96,  # the warm start is short, since a few pairs are soon learnt by heart
    dual_rate_share=1.0,
    dual_warmup=0.05,
    decay_share=0.4,  # worth 0.7 BLEU after 700 steps on Sorbian
    muon=True,
    primes_marians=True,  # worth 3 BLEU after 700 steps on Sorbian
    vocabulary_share=0.15,  # as good as the whole vocabulary in less time, which also gains nothing at the end
    tie_directions=True,
    min_vocab_size=8000,  # a word of one token is learnt much sooner than one of four
    max_dropout=0.2,
    dual_dropout=0.1,  # new pairs keep the models from learning by heart, so more would only slow them
    fresh_epochs=12,
    r_drop=2.5,  # worth 1.2 BLEU on 2,900 captions
    lambda_xy=0.0,
    lambda_yx=0.0,
    phrase_share=0.8,
    chain_share=0.3,
    hint_share=0.6,
    copy_attention=0.3,
    validation_sentences=300,
    plateau_patience=3,
    has_phrase_table=True,
    has_round_trip=True,
    most_lm_steps=800,  # only dual inference needs them, and the table has n-gram models of its own
)
# By the tokens of the corpus, the part that is left of what helps only a small one.
PHRASE_FADE = {3e5: 1.0, 1.2e6: 0.625, 1e7: 0.0}
LEXICON_FADE = {1e7: 1.0, 6e7: 0.0}
# By the tokens of all text, the factor of the smallest vocabulary. It is worth 2.9 BLEU in short runs on 60,000 pairs.
VOCABULARY_RISE = {1.5e5: 1.0, 1.2e6: 2.0}
# By a run's epochs, the factor of its phrase-pair augmentation. Real text teaches more until it has come often.
PHRASE_RISE = {1.0: 0.3, 8.0: 1.0}
# By a stage's epochs, the share of its steps that have R-Drop. Before, a model learns little by heart.
R_DROP_RISE = {34.0: 0.0, 43.0: 1.0}

# An update: its epochs over the new pairs, its share of the usual learning rate, and the share of replay.
# Five or ten times that rate gains 0.7 BLEU at most on the new text, and loses up to 2.3 on the old.
UPDATE_EPOCHS, UPDATE_RATE_SHARE, REPLAY_SHARE = 5, 0.05, 0.5


@dataclass(frozen=True)
class Preset:
    default_arch: str
    marian: MarianSize
    gru: GruSize
    lm: LanguageModelSize
    max_vocab_size: int
    max_tokens_per_batch: int
    marian_learning_rate: float
    gru_learning_rate: float
    lm_learning_rate: float
    min_epochs: float
    fixed_vocab: bool = False

    def learning_rate(self, arch: str) -> float:
        return self.gru_learning_rate if arch == "gru" else self.marian_learning_rate

    def vocab_size(self, text_bytes: float, languages: tuple[str, str]) -> int:
        if self.fixed_vocab:  # the paper has 50K for English–German and 30K for its other languages
            codes = {lang.lower().replace("_", "-").partition("-")[0] for lang in languages}
            return self.max_vocab_size if codes == {"en", "de"} else 30_000
        return int(clamp(round(2.5 * math.sqrt(text_bytes), -2), 500, self.max_vocab_size))

    def tokens_per_batch(self, tokens: float) -> int:
        """A small corpus gets small batches, and so more updates."""
        return int(clamp(round(tokens / 60, -1), 750, self.max_tokens_per_batch))


def preset_of_width(width: float) -> Preset:
    """Each number is a geometric mean of those of the two named presets around it."""
    steps = math.log2(clamp(width, TINY_WIDTH, WIDEST) / TINY_WIDTH)
    low, high = (PRESETS[("tiny", "small", "base")[index]] for index in (math.floor(steps), math.ceil(steps)))
    return _between(low, high, steps % 1)


def _between(low: Any, high: Any, share: float, name: str = "") -> Any:
    if low == high or not share:
        return low
    if is_dataclass(low):
        own = {f.name: _between(getattr(low, f.name), getattr(high, f.name), share, f.name) for f in fields(low)}
        return replace(low, **own)  # type: ignore[type-var]
    value = low ** (1 - share) * high**share
    if isinstance(low, float):
        return float(f"{value:.3g}")
    if name.endswith("heads"):  # both numbers divide every width
        return low if share < 0.5 else high
    unit = 32 if high > 32 else 1  # a width, and not a count
    return unit * round(value / unit)


def rate_from_scratch(width: int) -> float:
    """For somebody's own architecture. It is what the presets give a Marian of that width."""
    return min(0.256 / width, 2e-3)


def lm_epochs(tokens: float) -> float:
    """Few, since a language model that knows the training set by heart is a poor estimate of P(x)."""
    return clamp(3 * (_REFERENCE_TOKENS / tokens) ** 0.4, 1, 12)


def monolingual_epochs(tokens: float) -> float:
    """The steps of the round trip or the game, in passes over the larger monolingual text."""
    return clamp(5 * (1_500_000 / tokens) ** 0.5, 1, 20)


def dropout(arch: str, tokens: float) -> float:
    """More for a small corpus, and more for the GRU, which applies it in fewer places."""
    rate = clamp(0.1 + 0.2 * math.log10(_REFERENCE_TOKENS / tokens), 0.1, 0.3)
    return round(rate + 0.1 if arch == "gru" else rate, 2)


def clamp(value: float, lowest: float, highest: float) -> float:
    return min(max(value, lowest), highest)


_BASE_MARIAN = MarianSize(d_model=512, ffn_dim=2048, attention_heads=8, encoder_layers=6, decoder_layers=6)
_BASE_LM = LanguageModelSize(width=512, heads=8, layers=6)

PRESETS = {
    "tiny": Preset(
        default_arch="marian",
        marian=MarianSize(d_model=128, ffn_dim=384, attention_heads=4, encoder_layers=3, decoder_layers=2),
        gru=GruSize(embedding=128, hidden=160, attention=128),
        lm=LanguageModelSize(width=128, heads=4, layers=2),
        max_vocab_size=8000,
        max_tokens_per_batch=1500,
        marian_learning_rate=2e-3,
        gru_learning_rate=4e-3,
        lm_learning_rate=3e-3,
        min_epochs=2,
    ),
    "small": Preset(
        default_arch="marian",
        marian=MarianSize(d_model=256, ffn_dim=1024, attention_heads=4, encoder_layers=4, decoder_layers=3),
        gru=GruSize(embedding=256, hidden=320, attention=256),
        lm=LanguageModelSize(width=256, heads=4, layers=3),
        max_vocab_size=16_000,
        max_tokens_per_batch=4096,
        marian_learning_rate=1e-3,
        gru_learning_rate=2e-3,
        lm_learning_rate=1.5e-3,
        min_epochs=4,
    ),
    "base": Preset(
        default_arch="marian",
        marian=_BASE_MARIAN,
        gru=GruSize(embedding=512, hidden=512, attention=512),
        lm=_BASE_LM,
        max_vocab_size=32_000,
        max_tokens_per_batch=8192,
        marian_learning_rate=5e-4,
        gru_learning_rate=1e-3,
        lm_learning_rate=6e-4,
        min_epochs=12,
    ),
    "paper": Preset(
        default_arch="gru",
        marian=_BASE_MARIAN,
        gru=GruSize(embedding=620, hidden=1000, attention=1000),
        lm=_BASE_LM,
        max_vocab_size=50_000,
        max_tokens_per_batch=4096,
        marian_learning_rate=5e-4,
        gru_learning_rate=5e-4,
        lm_learning_rate=6e-4,
        min_epochs=6,
        fixed_vocab=True,
    ),
}
