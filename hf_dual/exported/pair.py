"""An export as a pair: its two directions and its language models, on CTranslate2."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from hf_dual.data.batching import token_batches
from hf_dual.data.text import LINE_BREAKS
from hf_dual.decoding.engines.ctranslate2 import CTranslate2Engine, SearchSettings
from hf_dual.decoding.engines.prompted import PromptedEngine
from hf_dual.errors import InputError, first_line
from hf_dual.exported.layout import converted_folder, read_export_config
from hf_dual.exported.tokens import Backend, Pieces, Vocabulary, without_loose_spaces
from hf_dual.models.examples import Example
from hf_dual.models.texts import TextDirection, TextLanguageModel, TextPair, TextPrompted, TextScorer, first_lines
from hf_dual.saving.words import read_words

_SCORING_TOKENS = 256  # in one batch


class ExportedScorer(TextScorer):
    """A model in `folder`, with the `settings` that the export's config has for it."""

    kind = "Generator"

    def __init__(self, folder: Path, settings: dict[str, Any], options: dict[str, Any]) -> None:
        import ctranslate2  # which is an extra

        self.vocabulary, self.around, self.hidden = Vocabulary(folder), settings["around"], set(settings["hidden"])
        self.tokenizer = (Pieces if settings["pieces"] else Backend)(folder, self.vocabulary, settings)
        self.model, self.cleans_up = getattr(ctranslate2, self.kind)(str(folder), **options), settings["cleans_up"]
        for name in ("eos", "text_eos", "unk", "vocab_size", "max_length", "unsplittable"):
            setattr(self, name, settings[name])

    def tokenize(self, texts: list[str], role: str, special: bool) -> list[list[int]]:
        start, end = self.around[role] if special else ([], [])
        return [start + ids + end for ids in self.tokenizer.encode(texts, role)]

    def detokenize(self, sequences: Sequence[list[int]]) -> list[str]:
        texts = self.tokenizer.decode([[id_ for id_ in ids if id_ not in self.hidden] for ids in sequences])
        return list(map(without_loose_spaces, texts)) if self.cleans_up else texts

    def score_examples(self, examples: Sequence[Example], max_rows: int | None = None) -> list[float]:
        return self.summed(examples, partial(self.score_tokens, max_rows=max_rows))

    def score_tokens(self, examples: Sequence[Example], max_rows: int | None = None) -> list[list[float]]:
        """For a decoder-only model, which reads the source and goes on with the target."""
        rows, running = [self.vocabulary.written(source + target) for source, target in examples], dict[int, Any]()
        for batch in token_batches(list(map(len, rows)), _SCORING_TOKENS, max_rows):
            results = self.model.score_batch([rows[index] for index in batch], max_input_length=0, asynchronous=True)
            running |= dict(zip(batch, results, strict=True))
        return [running[index].result().log_probs[-len(one.target) :] for index, one in enumerate(examples)]


class ExportedLanguageModel(ExportedScorer, TextLanguageModel):
    def __init__(self, folder: Path, settings: dict[str, Any], options: dict[str, Any]) -> None:
        super().__init__(folder, settings, options)
        self.start, self.is_borrowed = settings["start"], settings["is_borrowed"]

    def encode(self, rows: Sequence[str]) -> list[Example]:
        return [Example([self.start], target) for _, target in super().encode(rows)]


class ExportedDirection(ExportedScorer, TextDirection):
    kind = "Translator"

    def __init__(self, folder: Path, settings: dict[str, Any], options: dict[str, Any]) -> None:
        super().__init__(folder, settings, options)
        for name in DIRECTION_FIELDS:
            setattr(self, name, settings[name])
        banned, *others = settings["search"]
        # A token that the export has dropped needs no ban.
        self.search = SearchSettings([ids for ids in banned if max(ids) < len(self.vocabulary.target)], *others)

    @cached_property
    def engine(self) -> Any:
        return CTranslate2Engine(self, self.model, self.search, self.vocabulary)

    def score_tokens(self, examples: Sequence[Example], max_rows: int | None = None) -> list[list[float]]:
        return self.engine.score_tokens(examples, max_rows)

    def decode(self, sequences: Sequence[list[int]]) -> list[str]:
        texts = self.detokenize(sequences)
        for row in (row for row, ids in enumerate(sequences) if self.unk is not None and self.unk in ids):
            texts[row] = texts[row].replace(self.vocabulary.target[self.unk or 0], "\ufffd")
        return [LINE_BREAKS.sub(" ", text).strip() for text in texts]

    def unknown_characters(self, counts: Counter[str]) -> Counter[str]:
        characters = [one for one in counts if not one.isspace()]
        encoded = zip(characters, self.tokenize(characters, "text", special=False), strict=True)
        return Counter({one: counts[one] for one, ids in encoded if self.unk in ids})


class ExportedPrompted(TextPrompted, ExportedDirection):
    kind = "Generator"
    score_tokens = ExportedScorer.score_tokens

    def __init__(self, folder: Path, settings: dict[str, Any], options: dict[str, Any]) -> None:
        super().__init__(folder, settings, options)
        self.before, self.after, self.space, special = settings["template"]
        self.special, self.line_ends = re.compile(special), settings["line_ends"]

    @cached_property
    def engine(self) -> Any:
        return PromptedEngine(self, lambda: self.model, self.search, self.vocabulary)

    def bare_ids(self, texts: list[str]) -> list[list[int]]:
        return self.tokenize(texts, "text", special=False)

    def decode(self, sequences: Sequence[list[int]]) -> list[str]:
        return first_lines(self.detokenize([[id_ for id_ in ids if id_ != self.unk] for ids in sequences]))


DIRECTION_FIELDS = (
    *("name", "label", "source_lang", "target_lang"),
    *("prefix", "tags", "prompt", "max_source_length", "tokens_per_token"),
)


class ExportedPair(TextPair[ExportedDirection, ExportedLanguageModel]):
    def __init__(self, folder: Path, device: str = "cpu", is_int8: bool = False) -> None:
        self.config = read_export_config(folder)
        kind, _, number = device.partition(":")
        if kind not in ("cpu", "cuda") or not (number or "0").isdecimal():
            raise InputError(f"An export runs on cpu or on cuda, and not on {device}.")
        options = {"device": kind, "device_index": int(number or 0), "compute_type": "int8" if is_int8 else "default"}
        # A batch for each core is faster than all cores on each small matrix.
        options |= {"inter_threads": _cores() if kind == "cpu" else 1, "intra_threads": 1}

        def opened(part: str, usual: Any) -> Any:
            try:
                settings = self.config.parts[part]
                scorer = ExportedPrompted if "template" in settings else usual
                return scorer(folder / converted_folder(part), settings, options)
            except ImportError:
                raise
            except Exception as error:  # a damaged file fails in whichever library parses it
                raise InputError(
                    f"Cannot load {folder / converted_folder(part)} on {device}: {first_line(error)} "
                    "If the folder is incomplete, copy or export it again."
                ) from error

        self.xy, self.yx = (opened(part, ExportedDirection) for part in self.config.directions)
        lm_folders = self.config.lm_folders if self.config.has_language_models else ()
        self.lms = tuple(opened(part, ExportedLanguageModel) for part in lm_folders)
        read_words(self.config, self.directions, folder)


def _cores() -> int:
    """OMP_NUM_THREADS limits them, as it does torch's."""
    if (given := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(given):
        return int(given)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
