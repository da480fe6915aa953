"""The flags of a recipe, beside the trainers' arguments. None stands for a default that follows from the corpus."""

import re
from dataclasses import dataclass
from os import PathLike, fspath
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

from hf_dual.data.filters import RowFilter
from hf_dual.data.request import ReaderSettings
from hf_dual.errors import InputError
from hf_dual.settings import (
    FALSE,
    TRUE,
    Count,
    Data,
    File,
    Language,
    Name,
    Positive,
    Rate,
    Seed,
    Size,
    Usage,
    Weight,
    check,
)
from hf_dual.training.settings import MethodSettings, SemiSettings, TrainingSettings

if TYPE_CHECKING:
    from hf_dual.models.config import DualConfig

TEXT_FLAGS = ("train", "validation", "test", "source_mono", "target_mono", "related", "dictionary")
MODEL_FLAGS = ("init_from", "model", "forward_model", "backward_model", "source_lm", "target_lm")
SIZE_FLAGS = ("d_model", "ffn_dim", "attention_heads", "encoder_layers", "decoder_layers")

Dtype = Literal["float32", "bfloat16", "float16"]
DeviceMap = Literal["auto", "balanced", "sequential"]
Checkpoint = Annotated[str, Usage("ID")]
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_DURATION = re.compile(r"(?=.*[1-9])(?:\d+(?:\.\d+)?[smhd])+")
Duration = Annotated[
    str,
    Usage("TIME", bounds="a time such as 90m, 3h or 1h30m", holds=lambda text: bool(_DURATION.fullmatch(str(text)))),
]
Part = Literal["duality", "phrases", "lexicon", "tying", "r_drop", "replay", "monolingual", "filter"]


@dataclass
class RecipeSettings:
    """Which stages a run has.

    Args:
        config: A YAML file of flags, such as a plan that --dry_run has printed. The command line comes before it.
        dry_run: Print the plan as YAML, say how long it will take, and train nothing.
        time: How long the whole run takes, such as 90m or 3h. The steps follow from a trial on this machine.
        budget: A factor for the default compute, so that 0.5 halves the training.
        control: Also train a control of as many steps without the method, or one without each PART.
        seeds: Do a whole run with a control for each of these seeds, and report the mean and the standard deviation.
        without: The parts of the method that are turned off. --dual.without turns them off for the dual stage alone.
        paper_form: Train by dual supervised learning (DSL) as it was published, in place of the default method.
        round_trip: Learn from monolingual text by iterative back-translation. It is on whenever there is such text.
        round_trip_steps: The training steps of the round trip (iterative back-translation).
        phrase_table: Build a phrase table, whose translations join the beam's. It is on for new models.
        lm_steps: The training steps of each language model.
        lm_learning_rate: The peak learning rate of the language models.
        retrain_lms: Train new language models on this run's text, in place of those that --init_from has.
        warm_start_steps: The training steps before the method sets in. Existing models get none by default.
        warm_start_learning_rate: The peak learning rate of the warm start.
        report_sentences: The number of test sentences that the local report quotes for each direction.
        overwrite_output_dir: Replace a finished run in --output_dir, or an unfinished one that has other settings.
    """

    config: File | None = None
    dry_run: bool = False
    time: Duration | None = None
    budget: Positive | None = None
    control: Annotated[list[str], Usage("PART", may_be_bare=True)] | Any = False
    seeds: list[Seed] | None = None
    without: list[Part] | None = None
    paper_form: bool | None = None
    round_trip: bool | None = None
    round_trip_steps: Count | None = None
    phrase_table: bool | None = None
    lm_steps: Count | None = None
    lm_learning_rate: Weight | None = None
    retrain_lms: bool = False
    warm_start_steps: Count | None = None
    warm_start_learning_rate: Weight | None = None
    report_sentences: Count = 5
    overwrite_output_dir: bool = False

    def __post_init__(self) -> None:
        check(self)
        if not isinstance(self.control, bool | None):
            words = [self.control] if isinstance(self.control, str) else [*dict.fromkeys(self.control)]
            is_switch = {word.lower() for word in words} <= {*TRUE, *FALSE}
            self.control = (words or TRUE[:1])[-1].lower() in TRUE if is_switch else words
        if unknown := [part for part in self.control_parts if part not in get_args(Part)]:
            raise InputError(f"--control takes any of the parts {', '.join(get_args(Part))}; not {unknown[0]}.")
        if self.round_trip_steps is not None and self.round_trip is False:
            raise InputError("--round_trip_steps goes with --round_trip.")
        if self.seeds and len(set(self.seeds)) < len(self.seeds):
            raise InputError(f"--seeds must differ; they are {self.seeds}.")
        if self.time and (self.budget or self.seeds):
            raise InputError("--time chooses the budget of one run. Leave out --budget and --seeds.")

    @property
    def control_parts(self) -> list[str]:
        return self.control if isinstance(self.control, list) else []

    @property
    def has_plain_control(self) -> bool:
        """Whether there is one control that lacks the whole method."""
        return self.control is True

    @property
    def seconds(self) -> float:
        """Of `time`, or 0 without one."""
        return sum(float(number) * _UNITS[unit] for number, unit in re.findall(r"([\d.]+)(\w)", self.time or ""))


@dataclass
class DataSettings(ReaderSettings):
    """The text of a run.

    Args:
        train: Parallel corpora, or documents as FOLDER::FOLDER. By default a small generated corpus.
        validation: The validation set, which selects checkpoints and tunes decoding. By default it is held out.
        test: The test set, which gives the final scores. By default it is the data set's own, or is held out.
        train_split: The split of a data set that --train reads. By default it is train.
        validation_split: The split of a data set that is the validation set. By default validation, val, valid or dev.
        test_split: The split of a data set that is the test set. By default it is test or devtest.
        source_lang: The code of the source language. By default it is en, if --train names that language.
        target_lang: The code of the target language. By default it is de, if --train names that language.
        source_mono: Monolingual text in the source language, as lines, a document or a folder of documents.
        target_mono: Monolingual text in the target language, as lines, a document or a folder of documents.
        related: A corpus of one of the two languages and a relative of the other. It may be repeated.
        related_lang: The code of the related language, once for each --related.
        dictionary: A bilingual dictionary, whose cells may list several senses. It may be repeated.
        max_words: Leave out the training sentences that have more words than this. 0 keeps all.
        max_length_ratio: Leave out the sentence pairs of which one side is this many times longer. 0 keeps all.
        deduplicate: Keep only one copy of each training sentence pair and of each monolingual sentence.
        streaming: Read the corpora as streams, so that none is held in memory or downloaded whole.
    """

    train: list[Data] | Any = None
    validation: Data | None = None
    test: Data | None = None
    train_split: Name | None = None
    validation_split: Name | None = None
    test_split: Name | None = None
    source_lang: Language | None = None
    target_lang: Language | None = None
    source_mono: list[Data] | Any = None
    target_mono: list[Data] | Any = None
    related: list[Data] | Any = None
    related_lang: list[Language] | Any = None
    dictionary: list[Data] | Any = None
    max_words: int = 50
    max_length_ratio: float = 3.0
    deduplicate: bool = False
    streaming: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.row_filter()
        self.related_lang = [self.related_lang] if isinstance(self.related_lang, str) else self.related_lang
        if len(codes := self.related_lang or []) != len(self.corpora("related")):
            raise InputError("Give one --related_lang for each --related, in the same order.")
        if codes and not (self.corpora("train") or (self.source_lang and self.target_lang)):
            raise InputError("Without --train, give both --source_lang and --target_lang.")

    def row_filter(self) -> RowFilter:
        return RowFilter(self.max_words, self.max_length_ratio, self.deduplicate)

    def corpora(self, flag: str) -> list[Any]:
        """Those of one of `TEXT_FLAGS`, whose field holds one corpus or a list of several names."""
        value = getattr(self, flag)
        if isinstance(value, list) and value and all(isinstance(name, str | PathLike) for name in value):
            names = [*map(fspath, value)]
            return names if flag == "related" else [*dict.fromkeys(names)]  # one corpus may have several relatives
        return [] if value is None else [value]

    def names(self, flag: str) -> list[str]:
        return [data if isinstance(data, str) else f"a {type(data).__name__}" for data in self.corpora(flag)]


@dataclass
class PretrainedSettings:
    """The existing models that a run or `hf-dual assemble` starts from.

    Args:
        model: One multilingual or decoder-only checkpoint that serves as both directions.
        forward_model: The checkpoint or adapter that translates from the source into the target language.
        backward_model: The checkpoint or adapter that translates from the target into the source language.
        forward_prefix: Text that an encoder-decoder model reads before each sentence of the source language.
        backward_prefix: Text that an encoder-decoder model reads before each sentence of the target language.
        forward_prompt: The prompt of a decoder-only model into the target language. {source} stands for the sentence.
        backward_prompt: The prompt of a decoder-only model into the source language. {source} stands for the sentence.
        no_chat_template: Give a decoder-only model its prompt as it is, and not as a message in its chat template.
        source_tag: A multilingual model's tag for the source language, if it does not follow from the language's code.
        target_tag: A multilingual model's tag for the target language, such as zho_Hant.
        related_lang: Without --related, the language whose tag a new tag starts as. By default the one that fits best.
        source_lm: A causal language model for the source language. A decoder-only direction serves as its own.
        target_lm: A causal language model for the target language.
        use_peft: Freeze the models, and train a LoRA adapter for each direction.
        lora_r: The rank of the LoRA adapters. By default it is 16.
        lora_alpha: LoRA's alpha, which divided by the rank scales the adapters. By default it is 32.
        lora_dropout: The dropout rate of the LoRA adapters. By default it is 0.05.
        lora_target_modules: The layers that get LoRA adapters, or all-linear. By default the queries and the values.
        lora_modules_to_save: Further modules that are trained whole beside the LoRA adapters.
        use_rslora: Scale the LoRA adapters by the square root of their rank (rank-stabilised LoRA).
        use_dora: Train the magnitudes and the directions of the adapted weights apart (DoRA).
        dtype: The type of frozen weights. By default it is float32, which trained weights always have.
        device_map: Spread each model over the GPUs, as transformers' from_pretrained does.
        license: The licence in the model card, such as apache-2.0. By default it is that of the base model.
        num_beams: The beam size with which the model is tuned and scored, and translates by default: 12.
    """

    model: Checkpoint | None = None
    forward_model: Checkpoint | None = None
    backward_model: Checkpoint | None = None
    forward_prefix: str = ""
    backward_prefix: str = ""
    forward_prompt: str | None = None
    backward_prompt: str | None = None
    no_chat_template: bool | None = None
    source_tag: str | None = None
    target_tag: str | None = None
    related_lang: Language | None = None
    source_lm: Checkpoint | None = None
    target_lm: Checkpoint | None = None
    use_peft: bool | None = None
    lora_r: Size | None = None
    lora_alpha: Size | None = None
    lora_dropout: Rate | None = None
    lora_target_modules: list[str] | None = None
    lora_modules_to_save: list[str] | None = None
    use_rslora: bool | None = None
    use_dora: bool | None = None
    dtype: Dtype | None = None
    device_map: DeviceMap | None = None
    license: str | None = None
    num_beams: Size | None = None

    def __post_init__(self) -> None:
        check(self)
        if self.model and (self.forward_model or self.backward_model):
            raise InputError("Give --model, or --forward_model with --backward_model, not both.")
        if (self.forward_model is None) != (self.backward_model is None):
            raise InputError("Give both --forward_model and --backward_model, or neither.")
        for name in (name for name, value in vars(self).items() if value not in (None, "", False)):
            tells_a_model = name.endswith(("_prefix", "_prompt", "_tag", "related_lang", "_template"))
            if tells_a_model and not (self.model or self.forward_model):
                raise InputError(f"--{name} goes with --model, or with --forward_model and --backward_model.")
            if name.startswith(("lora_", "use_rslora", "use_dora")) and not self.use_peft:
                raise InputError(f"--{name} goes with --use_peft.")

    def describe(self, config: "DualConfig") -> None:
        """Put into a dual model's config what these flags say of it."""
        config.num_beams = self.num_beams or config.num_beams
        if self.license and config.licenses != [self.license]:
            config.licenses, config.license_details = [self.license], {}


@dataclass
class ModelSettings(PretrainedSettings):
    """The models of a run.

    Args:
        init_from: A saved dual model that the run starts from, in place of new models.
        init_revision: The branch, tag or commit of --init_from on the Hub.
        arch: The architecture of new directions: a Marian transformer, or the GRU that --preset paper has by default.
        preset: The sizes and learning rates of new models. By default, auto, they follow the corpus and the compute.
        d_model: The width of a new Marian model.
        ffn_dim: The width of a new Marian model's feed-forward layers.
        attention_heads: The number of attention heads in each layer of a new Marian model.
        encoder_layers: The number of encoder layers of a new Marian model.
        decoder_layers: The number of decoder layers of a new Marian model.
        gru_sizes: The three sizes of a new GRU model: its embeddings, its hidden state and its attention.
        prime_weights: Give a new Marian model starting weights that learn sooner. It is on, except with --paper_form.
        tokenizer: A folder or Hub id whose vocabulary new models get, in place of one learnt from the corpus.
        vocab_size: The most tokens in the joint vocabulary that is learnt from the corpus.
    """

    init_from: Annotated[str, Usage("MODEL")] | None = None
    init_revision: str | None = None
    arch: Literal["marian", "gru"] | None = None
    preset: Literal["auto", "tiny", "small", "base", "paper"] | None = None
    d_model: Size | None = None
    ffn_dim: Size | None = None
    attention_heads: Size | None = None
    encoder_layers: Size | None = None
    decoder_layers: Size | None = None
    gru_sizes: list[Size] | None = None
    prime_weights: bool | None = None
    tokenizer: Checkpoint | None = None
    vocab_size: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.init_from and (self.model or self.forward_model):
            other = "--model" if self.model else "--forward_model with --backward_model"
            raise InputError(f"Give --init_from or {other}, not both.")
        if self.init_revision and not self.init_from:
            raise InputError("--init_revision goes with --init_from.")
        for name in ("arch", "vocab_size", "tokenizer", "prime_weights", "gru_sizes", *SIZE_FLAGS):
            if getattr(self, name) is not None and not self.from_scratch:
                raise InputError(f"--{name} describes new models, but this run has existing ones. Leave it out.")
        if self.use_peft and self.from_scratch:
            raise InputError("--use_peft adapts existing models. Give --model, --forward_model or --init_from.")
        if self.tokenizer and self.vocab_size is not None:
            raise InputError("--tokenizer has its own vocabulary. Leave out --vocab_size.")
        if self.gru_sizes and (len(self.gru_sizes) != 3 or (self.arch != "gru" and self.preset != "paper")):
            raise InputError("--gru_sizes takes three numbers, and goes with --arch gru.")

    @property
    def from_scratch(self) -> bool:
        return not (self.init_from or self.model or self.forward_model)


_DSL = {"text": DataSettings, "stages": RecipeSettings, "models": ModelSettings}
_DSL |= {"training": TrainingSettings, "the method": MethodSettings}
GROUPS: dict[str, dict[str, Any]] = {"dsl": _DSL, "semi": _DSL | {"monolingual training": SemiSettings}}
