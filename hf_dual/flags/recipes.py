"""The flags of a recipe, beside those of `DualTrainingArguments`. None stands for a default that follows the corpus."""

from dataclasses import dataclass
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any

from hf_dual.data.filters import RowFilter
from hf_dual.data.request import ReaderSettings
from hf_dual.errors import InputError, require
from hf_dual.flags.commands import DEVICE_MAPS, DTYPES
from hf_dual.flags.parser import Once, flag
from hf_dual.flags.training import DualFlags, SemiFlags

if TYPE_CHECKING:
    from hf_dual.models.config import DualConfig

TEXT_FLAGS = ("train", "validation", "test", "source_mono", "target_mono")
MODEL_FLAGS = ("init_from", "model", "forward_model", "backward_model", "source_lm", "target_lm")
SIZE_FLAGS = ("d_model", "ffn_dim", "attention_heads", "encoder_layers", "decoder_layers")
_ONE, _SEVERAL = {"action": Once, "metavar": "DATA"}, {"action": "extend", "nargs": "+", "metavar": "DATA ..."}


@dataclass
class RunFlags:
    """`--config`, and those of transformers' training arguments that the help shows."""

    config: str | None = flag(
        None, "YAML of flags, such as a plan. The command line wins.", action=Once, metavar="FILE"
    )
    output_dir: str | None = flag(None, "Where the pair goes. By default runs/SOURCE-TARGET.", metavar="DIR")
    max_steps: int | None = flag(None, "Steps of the main stage.")
    learning_rate: float | None = flag(None, "Its peak learning rate.")
    seed: int = flag(42, "Seed of the weights, the batches and dropout.")
    push_to_hub: bool = flag(False, "Upload the finished pair, to a private repository unless you give --public.")
    hub_model_id: str | None = flag(None, "The repository. By default named after --output_dir.", metavar="ID")
    hub_private_repo: bool | None = flag(None, "The repository is private by default; false is the same as --public.")
    hub_revision: str | None = flag(None, "The branch to push to.")


@dataclass
class DataSettings(ReaderSettings):
    train: str | None = flag(None, "Translated sentences. By default, generated English–German.", **_SEVERAL)
    validation: str | None = flag(None, "Those for choices. By default the data set's own, or held out.", **_ONE)
    test: str | None = flag(None, "Those for the final table. Likewise.", **_ONE)
    train_split: str | None = flag(None, "The split of a data set that --train reads: train.", action=Once)
    validation_split: str | None = flag(None, "That of --validation: validation, val, valid or dev.", action=Once)
    test_split: str | None = flag(None, "That of --test: test or devtest.", action=Once)
    source_lang: str | None = flag(None, "The language of x. By default en, if --train names it.", metavar="LANG")
    target_lang: str | None = flag(None, "The language of y. Likewise de.", metavar="LANG")
    source_mono: str | None = flag(None, "Untranslated text in the source language.", **_SEVERAL)
    target_mono: str | None = flag(None, "The same in the target language.", **_SEVERAL)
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
    preset: str | None = flag(
        None, "Sizes and rates. By default from the corpus and --budget.", choices=["tiny", "small", "base", "paper"]
    )
    d_model: int | None = flag(None, "The width of a new Marian.")
    ffn_dim: int | None = flag(None, "The width of its feed-forward layers.")
    attention_heads: int | None = flag(None, "Its heads.")
    encoder_layers: int | None = flag(None, "The depth of its encoder.")
    decoder_layers: int | None = flag(None, "The depth of its decoder.")
    prime_weights: bool | None = flag(
        None, "Start a new Marian from weights that learn sooner than transformers' own. On, but for --paper_form."
    )
    tokenizer: str | None = flag(None, "A folder or Hub id whose vocabulary new models get.", metavar="ID")
    vocab_size: int | None = flag(None, "Most tokens in the joint vocabulary.")
    dropout: float | None = flag(None, "Of the translators, and of new language models.")
    init_from: str | None = flag(None, "Start from this pair, not from scratch.", metavar="PAIR")
    init_revision: str | None = flag(None, "The branch, tag or commit of --init_from on the Hub.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.init_from and (self.model or self.forward_model):
            other = "--model" if self.model else "--forward_model with --backward_model"
            raise InputError(f"Give --init_from or {other}, not both.")
        if self.init_revision and not self.init_from:
            raise InputError("--init_revision goes with --init_from.")
        for name in ("arch", "vocab_size", "tokenizer", "prime_weights", *SIZE_FLAGS):
            if getattr(self, name) is not None and not self.from_scratch:
                raise InputError(f"--{name} describes new models, but this run has existing ones. Leave it out.")
        if self.use_peft and self.from_scratch:
            raise InputError("--use_peft adapts existing models. Give --model, --forward_model or --init_from.")
        if self.tokenizer and self.vocab_size is not None:
            raise InputError("--tokenizer has its own vocabulary. Leave out --vocab_size.")
        require(self, "dropout", "in [0, 1)", "--")
        require(self, " ".join(SIZE_FLAGS), "at least 1", "--")

    @property
    def from_scratch(self) -> bool:
        return not (self.init_from or self.model or self.forward_model)


@dataclass
class StageSettings:
    dry_run: bool = flag(False, "Print the plan as YAML, with the time that it will take, and train nothing.")
    seeds: list[int] | None = flag(None, "Run once for each, with a control, and report the mean.", metavar="N ...")
    lm_steps: int | None = flag(None, "Steps for each language model.")
    retrain_lms: bool = flag(False, "Train new language models, on all this run's text, for --init_from.")
    lm_learning_rate: float | None = flag(None, "The language models' peak learning rate.")
    warm_start_steps: int | None = flag(None, "Steps without the duality term; 0 by default for existing models.")
    warm_start_learning_rate: float | None = flag(None, "The warm start's peak learning rate.")
    control: bool = flag(False, "Also train as many steps without duality, and compare.")
    paper_form: bool | None = flag(None, "Dual supervised learning (DSL) as it was published.")
    round_trip: bool | None = flag(None, "Learn from the untranslated text. By default on, if there is any.")
    phrase_table: bool | None = flag(None, "Let a phrase table propose translations. By default on, with phrases.")
    rehearsal_share: float | None = flag(None, "In an update, the share of the pair's own translations in training.")
    round_trip_steps: int | None = flag(None, "Its steps.")
    budget: float | None = flag(None, "Multiplies the default steps of every stage: 0.5 halves them.")
    report_sentences: int = flag(5, "Test sentences that the local report quotes, for each direction.")
    overwrite_output_dir: bool = flag(False, "Start afresh, and replace the run in --output_dir.")

    def __post_init__(self) -> None:
        names = "lm_steps lm_learning_rate warm_start_steps warm_start_learning_rate round_trip_steps report_sentences"
        require(self, names, "a finite number, 0 or more", "--")
        require(self, "budget", "a finite number above 0", "--")
        require(self, "rehearsal_share", "in [0, 1)", "--")
        if self.round_trip_steps is not None and self.round_trip is False:
            raise InputError("--round_trip_steps goes with --round_trip.")
        if self.seeds and (len(set(self.seeds)) < len(self.seeds) or not all(0 <= n < 2**32 for n in self.seeds)):
            raise InputError(f"--seeds must differ, and lie between 0 and 4294967295; they are {self.seeds}.")


_RECIPE = {"the run": RunFlags, "stages": StageSettings, "text": DataSettings, "models": ModelSettings}
GROUPS: dict[str, dict[str, type]] = {
    "dsl": _RECIPE | {"training": DualFlags},
    "semi": _RECIPE | {"training": DualFlags, "monolingual training": SemiFlags},
    "assemble": {"the pair": AssembleSettings, "models": PretrainedSettings},
}
