"""The root `config.json` of a pair."""

import math
import re
from itertools import permutations
from typing import Any

from transformers import AutoConfig, PreTrainedConfig

from hf_dual.data.languages import closeness
from hf_dual.errors import InputError

FORMAT_VERSION = 2  # the newest; a pair of two whole encoder-decoder models is saved as 1
TUNED_WEIGHTS = "inference_weights", "list_weights", "table_weights", "check_thresholds"
FROZEN = "frozen-"  # and a digest: the folder of a model that is not trained


def check_languages(source_lang: str, target_lang: str) -> None:
    """The codes become folder names, also on file systems that ignore case."""
    for code in (source_lang, target_lang):
        if not isinstance(code, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", code) or code.lower() == "lm":
            raise InputError(f"{code!r} is not a language code. Use one such as 'en' or 'pt-BR'.")
    if source_lang.lower() == target_lang.lower():
        raise InputError(f"The source and the target language are both {source_lang!r}; a pair needs two codes.")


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
        "prompts": lambda text: type(text) is str,
        "license_details": lambda text: type(text) is str,
    }
    checks["bases"] = lambda name: name in (there, back) or re.fullmatch(FROZEN + "[0-9a-f]+", str(name))
    for name in ("adapters", "base_models", "licenses"):
        if not isinstance(names := settings.get(name) or [], list) or not all(type(one) is str for one in names):
            raise InputError(f"its {name} are {names!r}.")
    for name, is_valid in checks.items():
        entries = settings.get(name) or {}
        if not isinstance(entries, dict) or not all(map(is_valid, entries.values())):
            raise InputError(f"its {name} are {entries!r}.")


def _are_weights(weights: Any) -> bool:
    numbers = isinstance(weights, dict) and all(type(w) in (int, float) and math.isfinite(w) for w in weights.values())
    return numbers and 0 <= weights.get("alpha", 0) <= 1


def _are_tags(tags: Any) -> bool:
    return isinstance(tags, list) and [type(tag) for tag in tags] == [str, str]


class DualConfig(PreTrainedConfig):
    """x is a sentence in `source_lang` and y one in `target_lang`."""

    model_type = "hf_dual"

    format_version: int = 1
    source_lang: str = "en"
    target_lang: str = "de"
    forward_prefix: str = ""
    backward_prefix: str = ""
    # By direction: the source's and the target's tag, for a model that needs them, such as ["eng_Latn", "deu_Latn"].
    language_tags: dict[str, list[str]] | None = None
    prompts: Any = None  # by direction: all that a decoder-only model reads, around "{source}"
    bases: Any = None  # by part: the folder that has its weights, if that is not its own
    adapters: Any = None  # the parts whose own folder has an adapter for those weights
    base_models: Any = None  # for the card: the Hub ids that the models come from
    licenses: Any = None
    license_details: Any = None  # the `license_name` and the `license_link` of a licence that the Hub has no id for
    has_language_models: bool = False
    shares_model: bool = False  # whether both directions are views of one model
    preset: str | None = None  # that a recipe built the translators from; None for models that a user brought
    num_beams: int = 12  # saved as "beam_size"
    # By direction ("en-de"): "alpha", and perhaps the other weights. Without it, plain beam search.
    inference_weights: dict[str, dict[str, float]] | None = None
    list_weights: Any = None  # the same, for reranking the candidates of other systems
    table_weights: Any = None  # the same, which come first where the pair has its phrase table
    check_thresholds: Any = None  # by direction: the scores from which the checker flags a translation
    has_lexicon: bool = False
    has_phrase_table: bool = False  # as it was saved; a copy on the Hub lacks it all the same

    def __post_init__(self, **kwargs: Any) -> None:
        for name in ("language_tags", *TUNED_WEIGHTS, "prompts", "bases", "license_details"):
            setattr(self, name, getattr(self, name) or {})
        for name in ("adapters", "base_models", "licenses"):
            setattr(self, name, getattr(self, name) or [])
        self.num_beams = kwargs.pop("beam_size", self.num_beams)
        super().__post_init__(**kwargs)

    def to_dict(self) -> dict[str, Any]:
        return {"beam_size" if name == "num_beams" else name: value for name, value in super().to_dict().items()}

    @property
    def languages(self) -> tuple[str, str]:
        return self.source_lang, self.target_lang

    @property
    def directions(self) -> tuple[str, str]:
        return f"{self.source_lang}-{self.target_lang}", f"{self.target_lang}-{self.source_lang}"

    @property
    def lm_folders(self) -> tuple[str, str]:
        return f"lm-{self.source_lang}", f"lm-{self.target_lang}"

    @property
    def folders(self) -> tuple[str, ...]:
        return self.directions + self.lm_folders if self.has_language_models else self.directions

    @property
    def stored_folders(self) -> list[str]:
        """Those that the pair has on disk, as it was last saved."""
        return list(dict.fromkeys([*(self.bases.get(name, name) for name in self.folders), *self.adapters]))

    def direction(self, tgt_lang: str) -> str:
        """The label of the direction into `tgt_lang`, such as "en-de". de-DE and deu also name the language de."""
        fits = [closeness(language, str(tgt_lang)) for language in self.languages[::-1]]
        if fits[0] != fits[1]:
            return self.directions[fits.index(max(fits))]
        raise InputError(
            f"This pair translates into {self.target_lang!r} or {self.source_lang!r}, not into {tgt_lang!r}."
        )

    def is_forward(self, tgt_lang: str) -> bool:
        return self.direction(tgt_lang) == self.directions[0]


AutoConfig.register(DualConfig.model_type, DualConfig)
