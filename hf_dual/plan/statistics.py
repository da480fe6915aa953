"""All that a plan knows of the corpus and of the models that a run starts from."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self


class TextSize(NamedTuple):
    rows: int
    tokens: float  # how much of the token budget one epoch takes


@dataclass(frozen=True)
class Statistics:
    languages: tuple[str, str]
    pairs: int  # for training, with those that were held out as a test set
    text_bytes: float  # of the training pairs
    is_generated: bool = False
    monolingual_bytes: float = 0
    has_true_validation: bool = True  # or else it is a relative's respelt text

    # Models that a recipe "built" earlier are trained on like "new" ones, and "pretrained" ones are fine-tuned.
    origin: Literal["new", "built", "pretrained"] = "new"
    preset: str | None = None
    arch: str | None = None
    width: int | None = None  # of "built" models
    dropout: float | None = None
    untrained_width: int | None = None  # of "pretrained" models that still have their random weights
    has_adapters: bool = False
    has_lms: bool = False
    has_lexicon: bool = False
    has_phrase_table: bool = False
    is_update: bool = False  # whether the corpus lacks the text that the models have learnt from
    can_tie: bool = True
    can_copy: bool = True  # whether `copy_attention` can train them

    processes: int = 1
    is_on_gpu: bool = False
    is_sharded: bool = False

    # These need a tokenizer, whose size follows from the others.
    train: TextSize = field(default=TextSize(0, 0))
    monolingual: tuple[TextSize, ...] = ()  # of each language that has any
    lm_texts: tuple[TextSize, ...] = ()  # of both languages, if the run may have to train language models
    lm_pair_tokens: float = 0  # of the training pairs, under those models' tokenizer

    @classmethod
    def from_json(cls, entries: dict[str, Any]) -> Self:
        typed = dict(entries)
        for name in ("monolingual", "lm_texts"):
            typed[name] = tuple(TextSize(*size) for size in entries[name])
        typed["languages"], typed["train"] = tuple(entries["languages"]), TextSize(*entries["train"])
        return cls(**typed)
