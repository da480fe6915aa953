"""The root `config.json` of a dual model."""

from typing import Any

from transformers import AutoConfig, PreTrainedConfig

from hf_dual.models.settings import MODEL_TYPE, TUNED_WEIGHTS, Languages


class DualConfig(PreTrainedConfig, Languages):
    """x is a sentence in `source_lang` and y one in `target_lang`."""

    model_type = MODEL_TYPE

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
    table_weights: Any = None  # the same, which come first where the dual model has its phrase table
    check_thresholds: Any = None  # by direction: the scores from which the checker flags a translation
    has_lexicon: bool = False
    has_phrase_table: bool = False
    has_fingerprints: bool = False  # of its training text
    conventions: Any = None  # by language: the fields of its `Conventions`
    rules_off: Any = None  # by direction: the rules of `hf_dual.text` that did harm on the validation set

    def __post_init__(self, **kwargs: Any) -> None:
        for name in (
            "language_tags",
            *TUNED_WEIGHTS,
            "prompts",
            "bases",
            "license_details",
            "conventions",
            "rules_off",
        ):
            setattr(self, name, getattr(self, name) or {})
        for name in ("adapters", "base_models", "licenses"):
            setattr(self, name, getattr(self, name) or [])
        self.num_beams = kwargs.pop("beam_size", self.num_beams)
        super().__post_init__(**kwargs)

    def to_dict(self) -> dict[str, Any]:
        return {"beam_size" if name == "num_beams" else name: value for name, value in super().to_dict().items()}

    @property
    def folders(self) -> tuple[str, ...]:
        return self.directions + self.lm_folders if self.has_language_models else self.directions

    @property
    def stored_folders(self) -> list[str]:
        """Those that the dual model has on disk, as it was last saved."""
        return list(dict.fromkeys([*(self.bases.get(name, name) for name in self.folders), *self.adapters]))


AutoConfig.register(DualConfig.model_type, DualConfig)
