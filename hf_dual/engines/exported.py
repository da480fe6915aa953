"""An export as a dual model: its two directions and its language models, on CTranslate2."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hf_dual.data.text import LINE_BREAKS
from hf_dual.engines.choice import EngineOptions
from hf_dual.engines.ctranslate2 import Converted, CTranslate2Engine, DecoderOnlyEngine, SearchSettings
from hf_dual.engines.tokens import Backend, Pieces, without_loose_spaces
from hf_dual.errors import InputError, first_line
from hf_dual.models.base import (
    BaseDirection,
    BaseDualModel,
    BaseLanguageModel,
    BasePromptedDirection,
    BaseScorer,
    first_lines,
)
from hf_dual.storage.export_layout import converted_folder, read_export_config
from hf_dual.storage.phrases import read_lexicons_and_tables


class ExportedScorer(BaseScorer):
    """A model in `folder`, with the `settings` that the export's config has for it."""

    is_encoder_decoder = False

    def __init__(self, folder: Path, settings: dict[str, Any], device: str, options: EngineOptions) -> None:
        vars(self).update(settings)
        compute_type = "int8" if options.compute_type == "int8" else "default"
        self.model, self.hidden = (
            Converted(folder, self.is_encoder_decoder, device, compute_type),
            set(settings["hidden"]),
        )
        self.tokenizer = (Pieces if settings["pieces"] else Backend)(folder, self.model, settings)
        self.around, self.cleans_up = settings["around"], settings["cleans_up"]
        kind = CTranslate2Engine if self.is_encoder_decoder else DecoderOnlyEngine
        engine = kind(self, self.model, SearchSettings(*settings.get("search", ([], 1.0, False))), options.batch_size)
        self.open_engine = lambda: engine

    def tokenize(self, texts: list[str], role: str, special: bool) -> list[list[int]]:
        start, end = self.around[role] if special else ([], [])
        return [start + ids + end for ids in self.tokenizer.encode(texts, role)]

    def detokenize(self, sequences: Sequence[list[int]]) -> list[str]:
        texts = self.tokenizer.decode([[id_ for id_ in ids if id_ not in self.hidden] for ids in sequences])
        return list(map(without_loose_spaces, texts)) if self.cleans_up else texts


class ExportedLanguageModel(ExportedScorer, BaseLanguageModel):
    pass


class ExportedDirection(ExportedScorer, BaseDirection):
    is_encoder_decoder = True

    def decode(self, sequences: Sequence[list[int]]) -> list[str]:
        texts = self.detokenize(sequences)
        for row in (row for row, ids in enumerate(sequences) if self.unk is not None and self.unk in ids):
            texts[row] = texts[row].replace(self.model.target_tokens[self.unk or 0], "\ufffd")
        return [LINE_BREAKS.sub(" ", text).strip() for text in texts]

    def unknown_characters(self, counts: Counter[str]) -> Counter[str]:
        characters = [character for character in counts if not character.isspace()]
        encoded = zip(characters, self.tokenize(characters, "text", special=False), strict=True)
        return Counter({character: counts[character] for character, ids in encoded if self.unk in ids})


class ExportedPrompted(BasePromptedDirection, ExportedDirection):
    def __init__(self, folder: Path, settings: dict[str, Any], device: str, options: EngineOptions) -> None:
        super().__init__(folder, settings, device, options)
        self.before, self.after, self.space, special = settings["template"]
        self.special = re.compile(special)

    def bare_ids(self, texts: list[str]) -> list[list[int]]:
        return self.tokenize(texts, "text", special=False)

    def decode(self, sequences: Sequence[list[int]]) -> list[str]:
        return first_lines(self.detokenize([[id_ for id_ in ids if id_ != self.unk] for ids in sequences]))


class ExportedModel(BaseDualModel[ExportedDirection, ExportedLanguageModel]):
    has_engines = True

    def __init__(self, folder: Path, device: str = "cpu", options: EngineOptions | None = None) -> None:
        self.config = read_export_config(folder)
        kind, _, number = device.partition(":")
        if kind not in ("cpu", "cuda") or not (number or "0").isdecimal():
            raise InputError(f"An export runs on cpu or on cuda, and not on {device}.")

        def opened(part: str, usual: Any) -> Any:
            try:
                settings = self.config.parts[part]
                scorer = ExportedPrompted if "template" in settings else usual
                return scorer(folder / converted_folder(part), settings, device, options or EngineOptions())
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
        read_lexicons_and_tables(self.config, self.directions, folder)
