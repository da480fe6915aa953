"""The folder of an export, and its `config.json`."""

import json
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from hf_dual.models.settings import EXPORT_TYPE, Languages, read_settings
from hf_dual.runtime.files import CONFIG_FILE
from hf_dual.storage.names import LEXICON_FILE, PHRASES_FOLDER

EXPORT_VERSION = 1


@dataclass
class ExportConfig(Languages):
    """It has the fields of a `DualConfig` that decoding needs."""

    source_lang: str
    target_lang: str
    beam_size: int
    has_language_models: bool
    has_lexicon: bool = False
    forward_prefix: str = ""
    backward_prefix: str = ""
    inference_weights: dict[str, dict[str, float]] = field(default_factory=dict)
    list_weights: dict[str, dict[str, float]] = field(default_factory=dict)
    check_thresholds: dict[str, dict[str, float]] = field(default_factory=dict)
    table_weights: dict[str, dict[str, float]] = field(default_factory=dict)
    has_phrase_table: bool = False
    conventions: dict[str, dict[str, Any]] = field(default_factory=dict)
    rules_off: dict[str, list[str]] = field(default_factory=dict)
    parts: dict[str, dict[str, Any]] = field(default_factory=dict)  # by model: all that transformers knew about it
    model_type: str = EXPORT_TYPE
    format_version: int = EXPORT_VERSION

    @property
    def num_beams(self) -> int:
        return self.beam_size


def converted_folder(part: str) -> str:
    return f"ct2-{part}"


def export_entries(config: ExportConfig) -> list[str]:
    parts = config.directions + config.lm_folders * config.has_language_models
    words = LEXICON_FILE, *[PHRASES_FOLDER] * config.has_phrase_table
    return [*map(converted_folder, parts), *config.directions, *words, CONFIG_FILE, "README.md"]


def is_export(folder: Path) -> bool:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return json.loads((folder / CONFIG_FILE).read_bytes())["model_type"] == EXPORT_TYPE
    return False


def read_export_config(folder: Path) -> ExportConfig:
    settings = read_settings(folder, EXPORT_TYPE, EXPORT_VERSION)
    return ExportConfig(
        **{setting.name: settings[setting.name] for setting in fields(ExportConfig) if setting.name in settings}
    )
