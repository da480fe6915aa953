"""The stages that make and train models."""

import json
import logging
import math
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from transformers import PreTrainedTokenizerBase, set_seed
from transformers.trainer import OPTIMIZER_NAME

from hf_dual.data import mixing
from hf_dual.errors import InputError
from hf_dual.evaluation.swapped import swapped_sides
from hf_dual.files import checkpoints_in, creating
from hf_dual.models.assembly import Text
from hf_dual.models.dropout import set_dropout
from hf_dual.models.pair import DualModel
from hf_dual.models.scorers import Example, LanguageModel
from hf_dual.models.storage import load_tokenizer
from hf_dual.models.tokenizer import train_tokenizer
from hf_dual.processes import on_main_process
from hf_dual.stages import presets, pretrained, schedule
from hf_dual.stages.fallback import START
from hf_dual.stages.precision import choose_precision
from hf_dual.stages.run import Run, initial_folder, stage
from hf_dual.stages.setup.own_code import code_digest
from hf_dual.stages.setup.protection import CHECKPOINTS_FOLDER, STAGES_FOLDER, WARM_START
from hf_dual.training.arguments import AGREEMENT_START, DualSemiArguments
from hf_dual.training.base import SentenceTrainer
from hf_dual.training.dual import DualSeq2SeqTrainer
from hf_dual.training.language_model import LanguageModelTrainer
from hf_dual.training.preparation import check_attention_is_comparable, check_precision

logger = logging.getLogger(__name__)

_TOKENIZER_SENTENCES = 500_000  # of each language, at most
_LOGS_FILE = "logs.json"


@stage
def initial_pair(run: Run) -> DualModel:
    """Open the models that the run's settings name, or else train a tokenizer and build two untrained ones.

    Unless the settings give a precision, this also chooses bf16 for the run where that suits it.

    Args:
        run: From `start`.

    Returns:
        The pair that the run starts from, on its device.

    Example:
        >>> pair = stages.initial_pair(run)
    """
    if (settings := run.model).from_scratch:
        pair = _new_pair(run)
    elif run.state.version == 1 and (begun := on_main_process(lambda: _pair_of_the_run(run))):
        pair = pretrained.reopen(settings, begun, Text.of([]))  # with the vocabulary and the prompts of its release
    else:
        text = on_main_process(lambda: pretrained.training_text(run.corpora.train, run.corpora.monolingual))
        set_seed(run.arguments.seed)  # for the adapters
        if settings.init_from:
            pair = pretrained.reopen(settings, initial_folder(settings, run.arguments), text)
        else:
            pair = pretrained.assemble(settings, run.languages, run.arguments.hub_token, text)
    # `train_semi` sets the rate itself, since its control keeps the pair's own.
    if settings.dropout is not None and not (settings.from_scratch or isinstance(run.arguments, DualSemiArguments)):
        set_dropout([pair.forward_model, pair.backward_model], settings.dropout)
    check_precision(pair, run.arguments.mixed_precision == "fp16")
    if run.arguments.attention_agreement:
        check_attention_is_comparable(pair)
    settings.describe(pair.config)
    pair = pair if hasattr(pair, "hf_device_map") else pair.to(run.arguments.device)
    if not settings.from_scratch:
        run.kept[START] = pair.with_language_models(pair.lms)
        pair.config.inference_weights, pair.config.list_weights = {}, {}  # of weights that are about to change
        if not run.state.continues:
            _check_sides(run, pair)
    choose_precision(run, pair)
    return pair


@stage
def with_language_models(run: Run, pair: DualModel, *, trainer_class: Any = LanguageModelTrainer) -> DualModel:
    """Give each language the model that the settings name, or else the one that the pair has, or else train one.

    Args:
        run: From `start`.
        pair: The pair, which is not changed.
        trainer_class: What trains a language model.

    Returns:
        A pair with the same directions and both language models; or with none, if `lm_steps` and both λ are 0.

    Example:
        >>> pair = stages.with_language_models(run, pair)
    """
    lms = dict(zip(run.languages, pair.lms, strict=False))
    lms |= pretrained.named_language_models(run.model, run.languages, run.arguments.hub_token)
    if missing := schedule.languages_to_model(run, pair):
        tokenizer = pair.xy.tokenizer if pair.config.preset else _new_tokenizer(run)
        lms |= {lang: _train_language_model(run, lang, tokenizer, trainer_class) for lang in missing}
    return pair.with_language_models([lms[lang] for lang in run.languages] if len(lms) == 2 else [])


@stage
def warm_start(run: Run, pair: DualModel, *, trainer_class: Any = DualSeq2SeqTrainer) -> None:
    """Train both directions on their likelihoods alone. The language models are not run, so there is no gap.

    Args:
        run: From `start`.
        pair: The pair, which is trained in place.
        trainer_class: A subclass of `DualSeq2SeqTrainer`, or anything that is called like one.

    Example:
        >>> stages.warm_start(run, pair)
    """
    name = run.state.stage(WARM_START, trainer_setting(trainer_class), own_code(run, trainer_class))
    if (arguments := schedule.warm_start_arguments(run, pair, name)) is not None:
        pair.detach_lms()
        if START in run.kept:
            run.kept[START] = run.kept[START].trainable_copy()
    fit_pair(run, trainer_class, pair.with_language_models([]), arguments, is_untrained=run.model.from_scratch)
    if run.model.from_scratch and run.state.version > 1:  # only now do its scores say something
        _check_sides(run, pair)


@stage
def train_dual(
    run: Run, pair: DualModel, name: str, *, trainer_class: Any = DualSeq2SeqTrainer, **arguments: Any
) -> DualModel:
    """Train a copy of the pair with the duality term or, by default on a small corpus, on aligned phrases.

    Args:
        run: From `start`.
        pair: The pair, which is not changed.
        name: The stage's name, under which it logs and resumes.
        trainer_class: A subclass of `DualSeq2SeqTrainer`, or anything that is called like one.
        **arguments: Any `DualTrainingArguments`, in place of the run's for this stage alone. A stage that is given a
            λ here has no `phrase_share` or `attention_agreement`, unless it is given those too.

    Returns:
        The trained copy.

    Example:
        >>> control = stages.train_dual(run, pair, "control", lambda_xy=0.0, lambda_yx=0.0)
    """
    own_trainer, trained = trainer_setting(trainer_class), pair.trainable_copy()
    name = run.state.stage(name, arguments | own_trainer, own_code(run, trainer_class))
    args = schedule.dual_arguments(run, pair, name, bool(own_trainer), **arguments)
    if args and args.phrase_share:
        term = "had the duality term too" if args.lambda_xy or args.lambda_yx else "had no duality term (λ = 0)"
        if run.model.dropout is None and (rate := run.recipe.phrase_dropout) is not None:
            set_dropout([trained.forward_model, trained.backward_model], rate)
        run.state.note(
            f"In the stage {name}, {args.phrase_share:.0%} of the pairs were made from phrases of the real ones, "
            f"and the loss {term}."
        )
    if args and args.attention_agreement:
        run.state.note(f"After {AGREEMENT_START} of the stage {name}, the directions' attention was trained to agree.")
    fit_pair(run, trainer_class, trained, args)
    return trained


def trainer_setting(trainer_class: Any) -> dict[str, str]:
    """For a stage's record, so that one trainer's finished result is never taken for another's."""
    kind = getattr(trainer_class, "func", trainer_class)
    return {} if kind.__module__.startswith("hf_dual.training") else {"trainer_class": kind.__name__}


def own_code(run: Run, trainer_class: Any) -> str | None:
    """A digest of the user's code that a stage runs, if there is any."""
    is_own = trainer_setting(trainer_class) or isinstance(trainer_class, partial) or run.compute_metrics
    return code_digest(trainer_class, run.compute_metrics) if is_own else None


def fit_pair(
    run: Run, trainer_class: Any, pair: DualModel, arguments: Any, is_untrained: bool = False, **options: Any
) -> None:
    if arguments is None:
        return
    options |= {"compute_metrics": run.compute_metrics} if run.compute_metrics else {}
    data = {"train_dataset": run.corpora.train, "eval_dataset": run.corpora.validation}
    trainer = trainer_class(pair, arguments, **data, **options)
    trainer.evaluates_first |= arguments.load_best_model_at_end and not is_untrained
    fit(run, trainer)
    name = Path(arguments.output_dir).name
    steps = max((int(row["step"]) for row in run.logs.get(name, ())), default=0)
    run.first_steps[name] = pair.xy.trained_steps
    pair.xy.trained_steps += steps
    if trainer.collapse:
        run.state.note(trainer.collapse + " The best validated weights were kept." * arguments.load_best_model_at_end)
    elif arguments.early_stopping_patience and steps < arguments.max_steps:
        run.state.note(f"The stage {name} stopped early, after {steps:,} of {arguments.max_steps:,} steps.")


def fit(run: Run, trainer: SentenceTrainer) -> None:
    """Train a stage: from its start, from its last checkpoint or, if it has finished, not at all."""
    arguments = trainer.args
    folder = Path(arguments.output_dir)
    batches = arguments.world_size * arguments.gradient_accumulation_steps
    run.schedules[folder.name] = schedule_text = (
        f"{arguments.max_steps:,} steps of {f'{batches} × ' * (batches > 1)}{arguments.max_tokens_per_batch:,} tokens, "
        f"learning rate {arguments.learning_rate:.2g}{trainer.describe()}"
    )
    finished, checkpoints = on_main_process(lambda: ((folder / "result").exists(), checkpoints_in(folder)))
    if finished:
        logger.info(f"{arguments.run_name} has finished already.")
        trainer.load_weights(str(folder / "result"))
        if (logs := folder / "result" / _LOGS_FILE).exists():
            run.logs[folder.name] = json.loads(logs.read_text(encoding="utf-8"))
        return
    last = checkpoints[-1] if checkpoints and not arguments.save_only_model else None
    logger.info(f"Training {arguments.run_name}: {schedule_text}." + (f" Resuming from {last}." if last else ""))
    trainer.train(resume_from_checkpoint=last and str(last))
    # Mixed precision wraps `forward` for good, yet later stages must score alike whether this one ran or was loaded.
    trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False)
    run.logs[folder.name] = trainer.state.log_history

    def keep_result() -> None:
        with creating(folder / "result") as scratch:
            trainer.model.save_pretrained(scratch)
            (scratch / _LOGS_FILE).write_text(json.dumps(trainer.state.log_history), encoding="utf-8")
        # The point of adapters is to be small, and a stage that has finished is never resumed.
        for checkpoint in checkpoints_in(folder) if run.model.use_peft else ():
            (checkpoint / OPTIMIZER_NAME).unlink(missing_ok=True)

    on_main_process(keep_result)


def _check_sides(run: Run, pair: DualModel) -> None:
    sets = {"the validation set": run.corpora.validation, "the test set": run.corpora.test or []}
    for name, pairs in (run.corpora.samples | sets).items():
        if finding := swapped_sides(pair, pairs, name):
            raise InputError(finding)


def _pair_of_the_run(run: Run) -> Path | None:
    """The starting pair as the run has saved it, or else a checkpoint of its warm start."""
    if f"saving {WARM_START}" in run.state.entries and (saved := run.output_dir / STAGES_FOLDER / WARM_START).exists():
        return saved
    has_begun = WARM_START in run.state.entries["stages"]
    return next(iter(checkpoints_in(run.output_dir / CHECKPOINTS_FOLDER / WARM_START)), None) if has_begun else None


def _new_tokenizer(run: Run) -> PreTrainedTokenizerBase:
    sample = mixing.sample(run.corpora.train)
    text_bytes = mixing.size(run.corpora.train) * sum(len((x + y).encode()) for x, y in sample) / len(sample)
    size = int(min(run.preset.vocab_size(text_bytes, run.languages), run.recipe.max_vocab_size))
    size = size if run.model.vocab_size is None else run.model.vocab_size
    sentences = (islice(mixing.shuffled(text, "tokenizer"), _TOKENIZER_SENTENCES) for text in run.corpora.texts)
    folder = run.output_dir / CHECKPOINTS_FOLDER / run.state.stage("tokenizer", {})

    def tokenizer() -> PreTrainedTokenizerBase:
        if not folder.exists():
            trained = train_tokenizer(chain.from_iterable(sentences), size)
            with creating(folder) as scratch:
                trained.save_pretrained(scratch)
        return load_tokenizer(folder)

    return on_main_process(tokenizer)


def _dropout(run: Run, arch: str, tokenizer: PreTrainedTokenizerBase) -> float:
    if run.model.dropout is not None or not run.data.train:
        return 0.1 if run.model.dropout is None else run.model.dropout
    tokens = schedule.count_tokens(run.corpora.train, lambda rows: [Example(*tokenizer([*r]).input_ids) for r in rows])
    return min(presets.dropout(arch, tokens), run.recipe.max_dropout if arch == "marian" else 1)


def _new_pair(run: Run) -> DualModel:
    tokenizer, arch = _new_tokenizer(run), run.model.arch or run.preset.default_arch
    size, dropout = run.preset.gru if arch == "gru" else run.preset.marian, _dropout(run, arch, tokenizer)
    set_seed(run.arguments.seed)
    forward, backward = ((size.build(tokenizer, dropout), tokenizer) for _ in run.languages)
    pair = DualModel.from_models(forward, backward, source_lang=run.languages[0], target_lang=run.languages[1])
    pair.config.preset = run.preset_name
    logger.info(
        f"Built two {run.preset_name} {arch} models of {pair.forward_model.num_parameters(only_trainable=True):,} "
        f"parameters, with a vocabulary of {len(tokenizer):,} and dropout {dropout}."
    )
    return pair


def _train_language_model(run: Run, lang: str, tokenizer: PreTrainedTokenizerBase, trainer_class: Any) -> LanguageModel:
    side = run.languages.index(lang)
    name = run.state.stage(f"lm-{lang}", trainer_setting(trainer_class), own_code(run, trainer_class))
    text = run.corpora.texts[side]
    set_seed(run.arguments.seed)
    lm = LanguageModel(run.preset.lm.build(tokenizer, _dropout(run, "gpt2", tokenizer)), tokenizer)
    if arguments := schedule.lm_arguments(run, lm, text, name):
        fit(run, trainer_class(lm, arguments, train_dataset=text))
    if scores := [one for one in lm.score([pair[side] for pair in run.corpora.validation]) if not math.isnan(one)]:
        logger.info(f"{name}: a validation sentence has a mean log-probability of {sum(scores) / len(scores):.1f}.")
    return lm
