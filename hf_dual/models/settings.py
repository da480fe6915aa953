"""What a dual model's `config.json` must hold, and the names that follow from its languages."""

import json
import math
import re
from itertools import permutations
from pathlib import Path
from typing import Any

from hf_dual.data.conventions import Conventions
from hf_dual.data.languages import closeness
from hf_dual.errors import InputError
from hf_dual.runtime.files import CONFIG_FILE

FORMAT_VERSION = 2  # the newest; a dual model of two whole encoder-decoder models is saved as 1
TUNED_WEIGHTS = "inference_weights", "list_weights", "table_weights", "check_thresholds"
FROZEN = "frozen-"  # and a digest: the folder of a model that is not trained
MODEL_TYPE, EXPORT_TYPE = "hf_dual", "hf_dual_export"


class Languages:
    """x is a sentence in `source_lang` and y one in `target_lang`."""

    source_lang: str
    target_lang: str

    @property
    def languages(self) -> tuple[str, str]:
        return self.source_lang, self.target_lang

    @property
    def directions(self) -> tuple[str, str]:
        return f"{self.source_lang}-{self.target_lang}", f"{self.target_lang}-{self.source_lang}"

    @property
    def lm_folders(self) -> tuple[str, str]:
        return f"lm-{self.source_lang}", f"lm-{self.target_lang}"

    def direction(self, tgt_lang: str) -> str:
        """The label of the direction into `tgt_lang`, such as "en-de". de-DE and deu also name the language de."""
        fits = [closeness(language, str(tgt_lang)) for language in self.languages[::-1]]
        if fits[0] != fits[1]:
            return self.directions[fits.index(max(fits))]
        raise InputError(
            f"This dual model translates into {self.target_lang!r} or {self.source_lang!r}, not into {tgt_lang!r}."
        )

    def is_forward(self, tgt_lang: str) -> bool:
        return self.direction(tgt_lang) == self.directions[0]


def read_settings(folder: Path, model_type: str, newest: int) -> dict[str, Any]:
    path = folder / CONFIG_FILE
    try:
        settings = json.loads(path.read_text(encoding="utf-8"))
    except FileNotFoundError:
        raise InputError(f"{folder} holds no finished model: it has no {CONFIG_FILE}.") from None
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from error
    if (found := isinstance(settings, dict) and settings.get("model_type")) == EXPORT_TYPE != model_type:
        raise InputError(
            f"{folder} is an export, which only translate, check, rerank and serve open, and only from a folder. "
            "Give the dual model that it was made from."
        )
    if found != model_type:
        raise InputError(f"{path} does not describe a dual model. Give the folder that holds both directions.")
    if type(version := settings.get("format_version")) is int and version > newest:
        raise InputError(f"{path} has format version {version}; this release reads {newest}. Upgrade hf_dual.")
    try:
        check_settings(settings)
    except InputError as error:
        raise InputError(f"{path} is damaged: {error}") from error
    for weights in (settings.get("table_weights") or {}).values():
        if weights.get("table_lag") == 1e6:  # by which releases before 0.6 stored that the table translates alone
            weights.clear()
            weights |= {"table_lag": 1.0, "table_alone": 1.0}
    return settings


def check_languages(source_lang: str, target_lang: str) -> None:
    """The codes become folder names, also on file systems that ignore case."""
    for code in (source_lang, target_lang):
        if not isinstance(code, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", code) or code.lower() == "lm":
            raise InputError(f"{code!r} is not a language code. Use one such as 'en' or 'pt-BR'.")
    if source_lang.lower() == target_lang.lower():
        raise InputError(f"The source and the target language are both {source_lang!r}; a dual model needs two codes.")


def check_settings(settings: dict[str, Any]) -> None:
    """Of a saved config. A missing or mistyped entry must not turn into a default."""
    kinds = {"format_version": int, "forward_prefix": str, "backward_prefix": str, "has_language_models": bool}
    for name, kind in (kinds | {"beam_size": int}).items():
        value = settings.get(name)
        if type(value) is not kind or (kind is int and value < 1):  # type: ignore[operator]
            raise InputError(f"its {name.replace('format_', 'format ')} is {value!r}.")
    check_languages(settings.get("source_lang", ""), settings.get("target_lang", ""))
    there, back = (f"{a}-{b}" for a, b in permutations([settings["source_lang"], settings["target_lang"]]))
    checks: dict[str, Any] = {
        "inference_weights": _are_weights,
        "list_weights": _are_weights,
        "table_weights": _are_weights,
        "check_thresholds": lambda own: _are_weights(own) and own.keys() == {"hallucination", "omission"},
        "language_tags": _are_tags,
        "conventions": lambda own: isinstance(own, dict) and all(_is_convention(*entry) for entry in own.items()),
        "rules_off": lambda own: isinstance(own, list) and all(type(name) is str for name in own),
        "prompts": lambda text: type(text) is str,
        "license_details": lambda text: type(text) is str,
    }
    checks["bases"] = lambda name: name in (there, back) or re.fullmatch(FROZEN + "[0-9a-f]+", str(name))
    for name in ("adapters", "base_models", "licenses"):
        if not isinstance(names := settings.get(name) or [], list) or not all(type(item) is str for item in names):
            raise InputError(f"its {name} are {names!r}.")
    for name, is_valid in checks.items():
        entries = settings.get(name) or {}
        if not isinstance(entries, dict) or not all(map(is_valid, entries.values())):
            raise InputError(f"its {name} are {entries!r}.")


def _are_weights(weights: Any) -> bool:
    numbers = isinstance(weights, dict) and all(type(w) in (int, float) and math.isfinite(w) for w in weights.values())
    return numbers and 0 <= weights.get("alpha", 0) <= 1


def _is_convention(name: str, value: Any) -> bool:
    usual = vars(Conventions()).get(name)
    return type(value) is type(usual) or (type(usual) is int and type(value) is float)


def _are_tags(tags: Any) -> bool:
    return isinstance(tags, list) and [type(tag) for tag in tags] == [str, str]
