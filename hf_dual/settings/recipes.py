"""The flags of a recipe, beside those of `DualTrainingArguments`. None stands for a default that follows the corpus."""

from dataclasses import dataclass
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any

from hf_dual.choices import DEVICE_MAPS, DTYPES
from hf_dual.data.filters import RowFilter
from hf_dual.data.request import ReaderSettings
from hf_dual.errors import InputError, require
from hf_dual.settings import flag

if TYPE_CHECKING:
    from hf_dual.models.config import DualConfig

TEXT_FLAGS = ("train", "validation", "test", "source_mono", "target_mono")


@dataclass
class DataSettings(ReaderSettings):
    train: str | None = flag(None, "Training pairs: one corpus or several. By default, generated English–German.")
    validation: str | None = flag(None, "Pairs for monitoring and tuning. By default the data set's own, or held out.")
    test: str | None = flag(None, "Pairs for the final table. By default the data set's own, or held out.")
    train_split: str | None = flag(None, "The split of a data set that --train reads. By default train.")
    validation_split: str | None = flag(None, "The same for --validation: validation, val, valid or dev.")
    test_split: str | None = flag(None, "The same for --test: test or devtest.")
    source_lang: str | None = flag(
        None, "The language of x. By default that of --init_from, or en if --train names it."
    )
    target_lang: str | None = flag(None, "The language of y. Likewise, or de.")
    source_mono: str | None = flag(None, "Source-language text, in one file or several: for LMs and for `semi`.")
    target_mono: str | None = flag(None, "The same in the target language.")
    max_words: int = flag(50, "Drop training pairs with more words on a side; 0 keeps all.")
    max_length_ratio: float = flag(3.0, "Drop training pairs with one side so many times longer; 0 keeps all.")
    deduplicate: bool = flag(False, "Keep only one of each training pair or monolingual sentence.")
    streaming: bool = flag(False, "Hold no corpus in memory, and download none whole.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.row_filter()

    def row_filter(self) -> RowFilter:
        return RowFilter(self.max_words, self.max_length_ratio, self.deduplicate)

    def corpora(self, flag: str) -> list[Any]:
        """Those of one of `TEXT_FLAGS`, whose field holds one corpus or a list of several names."""
        value = getattr(self, flag)
        if isinstance(value, list) and value and all(isinstance(name, str | PathLike) for name in value):
            return list(dict.fromkeys(map(fspath, value)))
        return [] if value is None else [value]

    def names(self, flag: str) -> list[str]:
        return [one if isinstance(one, str) else f"a {type(one).__name__}" for one in self.corpora(flag)]


@dataclass
class PretrainedSettings:
    """Those of the model flags that `hf-dual assemble` has too."""

    model: str | None = flag(None, "Start both directions from this one multilingual or decoder-only checkpoint.")
    forward_model: str | None = flag(None, "Start x→y from this checkpoint or adapter.")
    backward_model: str | None = flag(None, "Start y→x from this checkpoint or adapter.")
    forward_prefix: str = flag("", "Text put before each source of x→y, for an encoder-decoder model.")
    backward_prefix: str = flag("", "The same for y→x.")
    forward_prompt: str | None = flag(None, "What a decoder-only model is asked for x→y; {source} is the sentence.")
    backward_prompt: str | None = flag(None, "The same for y→x.")
    no_chat_template: bool | None = flag(None, "Let it read the prompt as it is, and not as a message in a chat.")
    source_tag: str | None = flag(None, "A multilingual model's tag for the source language, if not the usual one.")
    target_tag: str | None = flag(None, "The same for the target language, such as zho_Hant.")
    related_lang: str | None = flag(None, "In training, a new tag starts as this language's. By default the best fit.")
    source_lm: str | None = flag(None, "A causal LM for the source language. An LLM serves as its own.")
    target_lm: str | None = flag(None, "The same for the target language.")
    use_peft: bool | None = flag(None, "Freeze the models, and train a LoRA adapter for each direction.")
    lora_r: int | None = flag(None, "The adapters' rank: 16.")
    lora_alpha: int | None = flag(None, "Their scale is this over the rank: 32.")
    lora_dropout: float | None = flag(None, "Their dropout: 0.05.")
    lora_target_modules: list[str] | None = flag(
        None, "The layers to adapt, or all-linear. By default query and value."
    )
    lora_modules_to_save: list[str] | None = flag(None, "Further modules that are trained whole.")
    use_rslora: bool | None = flag(None, "Scale by the square root of the rank.")
    use_dora: bool | None = flag(None, "Train magnitudes and directions apart (DoRA).")
    dtype: str | None = flag(None, "Of frozen weights: float32. Trained ones always are.", choices=DTYPES)
    device_map: str | None = flag(None, "Spread each model over the GPUs.", choices=DEVICE_MAPS)
    license: str | None = flag(None, "For the model card, such as apache-2.0. By default that of the base model.")
    num_beams: int | None = flag(None, "The beam size for tuning and the table, and the pair's default: 12.")

    def __post_init__(self) -> None:
        if self.model and (self.forward_model or self.backward_model):
            raise InputError("Give --model, or --forward_model with --backward_model, not both.")
        if (self.forward_model is None) != (self.backward_model is None):
            raise InputError("Give both --forward_model and --backward_model, or neither.")
        given = [name for name, value in vars(self).items() if value not in (None, "", False)]
        for name in given:
            if name.endswith(("_prefix", "_prompt", "_tag", "_lang", "_template")) and not (
                self.model or self.forward_model
            ):
                raise InputError(f"--{name} goes with --model, or with --forward_model and --backward_model.")
            if name.startswith(("lora_", "use_rslora", "use_dora")) and not self.use_peft:
                raise InputError(f"--{name} goes with --use_peft.")
        require(self, "num_beams lora_r lora_alpha", "at least 1", "--")
        require(self, "lora_dropout", "in [0, 1)", "--")

    def describe(self, config: "DualConfig") -> None:
        """Put into a pair's config what these flags say of it."""
        config.num_beams = self.num_beams or config.num_beams
        if self.license and config.licenses != [self.license]:
            config.licenses, config.license_details = [self.license], {}


@dataclass
class AssembleSettings:
    output_dir: str | None = flag(None, "Where the pair goes.")
    source_lang: str | None = flag(None, "The language of x. With --model, by default en.")
    target_lang: str | None = flag(None, "The language of y. With --model, by default de.")
    overwrite_output_dir: bool = flag(False, "Replace the pair in --output_dir.")


@dataclass
class ModelSettings(PretrainedSettings):
    arch: str | None = flag(None, "The backbone: gru for --preset paper, else marian.", choices=["marian", "gru"])
    preset: str | None = flag(None, "The size: tiny on a CPU, base on a GPU.", choices=["tiny", "base", "paper"])
    vocab_size: int | None = flag(None, "Most tokens in the joint vocabulary.")
    dropout: float | None = flag(None, "Of the translators, and of new language models.")
    init_from: str | None = flag(None, "Start from this pair, not from scratch.")
    init_revision: str | None = flag(None, "The branch, tag or commit of --init_from on the Hub.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.init_from and (self.model or self.forward_model):
            other = "--model" if self.model else "--forward_model with --backward_model"
            raise InputError(f"Give --init_from or {other}, not both.")
        if self.init_revision and not self.init_from:
            raise InputError("--init_revision goes with --init_from.")
        for name in ("arch", "vocab_size"):
            if getattr(self, name) is not None and not self.from_scratch:
                raise InputError(f"--{name} describes new models, but this run has existing ones. Leave it out.")
        if self.use_peft and self.from_scratch:
            raise InputError("--use_peft adapts existing models. Give --model, --forward_model or --init_from.")
        require(self, "dropout", "in [0, 1)", "--")

    @property
    def from_scratch(self) -> bool:
        return not (self.init_from or self.model or self.forward_model)


@dataclass
class StageSettings:
    lm_steps: int | None = flag(None, "Steps for each language model.")
    retrain_lms: bool = flag(False, "Train new language models, on all this run's text, for --init_from.")
    lm_learning_rate: float | None = flag(None, "The language models' peak learning rate.")
    warm_start_steps: int | None = flag(None, "Steps without the duality term; 0 by default for existing models.")
    warm_start_learning_rate: float | None = flag(None, "The warm start's peak learning rate.")
    control: bool = flag(False, "Also train as many steps on the real pairs alone, at λ = 0.")
    paper_form: bool | None = flag(None, "DSL as published, also up to 100,000 pairs, where phrases are the default.")
    round_trip: bool | None = flag(None, "Go on from the pairs to the round trip, on the monolingual text.")
    round_trip_steps: int | None = flag(None, "Its steps.")
    budget: float | None = flag(None, "Multiplies the default steps of every stage: 0.5 halves them.")
    report_sentences: int = flag(5, "Test sentences that the local report quotes, for each direction.")
    overwrite_output_dir: bool = flag(False, "Start afresh, and replace the run in --output_dir.")

    def __post_init__(self) -> None:
        names = "lm_steps lm_learning_rate warm_start_steps warm_start_learning_rate round_trip_steps report_sentences"
        require(self, names, "a finite number, 0 or more", "--")
        require(self, "budget", "a finite number above 0", "--")
        if self.round_trip_steps is not None and not self.round_trip:
            raise InputError("--round_trip_steps goes with --round_trip.")
