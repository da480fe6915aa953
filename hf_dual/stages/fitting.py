"""The stages that make and train models."""

import copy
import json
import logging
import math
from itertools import chain, islice
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, PreTrainedTokenizerBase, set_seed

from hf_dual.data import mixing
from hf_dual.evaluation.swapped import warn_of_swapped_sides
from hf_dual.files import creating
from hf_dual.models.dropout import set_dropout
from hf_dual.models.pair import DualModel
from hf_dual.models.scorers import LanguageModel
from hf_dual.models.storage import load_tokenizer, open_model
from hf_dual.models.tokenizer import train_tokenizer
from hf_dual.processes import on_main_process
from hf_dual.stages import presets, schedule
from hf_dual.stages.protection import CHECKPOINTS_FOLDER, WARM_START
from hf_dual.stages.run import Run, initial_folder
from hf_dual.training.arguments import DualTrainingArguments, SemiTrainingArguments
from hf_dual.training.base import SentenceTrainer
from hf_dual.training.checkpoints import checkpoints_in
from hf_dual.training.dual import DualSeq2SeqTrainer
from hf_dual.training.language_model import LanguageModelTrainer

logger = logging.getLogger(__name__)

_TOKENIZER_SENTENCES = 500_000  # of each language, at most
_LOGS_FILE = "logs.json"


def initial_pair(run: Run) -> DualModel:
    """The translators that the flags name, or else a new tokenizer and two untrained ones."""
    settings, (source_lang, target_lang) = run.model, run.languages
    if settings.init_from:
        pair = DualModel.from_pretrained(initial_folder(settings, run.arguments), dtype=torch.float32)
        pair.config.inference_weights, pair.card = {}, None  # of weights that are about to change
    elif settings.forward_model and settings.backward_model:
        pair = DualModel.from_models(
            settings.forward_model,
            settings.backward_model,
            source_lang=source_lang,
            target_lang=target_lang,
            forward_prefix=settings.forward_prefix,
            backward_prefix=settings.backward_prefix,
            source_tag=settings.source_tag,
            target_tag=settings.target_tag,
            token=run.arguments.hub_token,
        )
    else:
        pair = _new_pair(run)
    # `train_semi` sets the rate itself, since its control keeps the pair's own.
    if settings.dropout is not None and not (settings.from_scratch or isinstance(run.arguments, SemiTrainingArguments)):
        set_dropout([pair.forward_model, pair.backward_model], settings.dropout)
    pair.config.beam_size = settings.num_beams or pair.config.beam_size
    return pair.to(run.arguments.device)


def with_language_models(run: Run, pair: DualModel) -> DualModel:
    """The pair with, for each language, the LM that a flag names, else the one it has, else one trained here."""
    lms = {} if run.stages.retrain_lms else dict(enumerate(pair.lms))
    for side, name in enumerate((run.model.source_lm, run.model.target_lm)):
        if name:
            lms[side] = LanguageModel(*open_model(AutoModelForCausalLM, name, run.arguments.hub_token))
    if missing := [side for side in (0, 1) if side not in lms]:
        tokenizer = pair.xy.tokenizer if pair.config.preset else _new_tokenizer(run)
        lms |= {side: _train_language_model(run, side, tokenizer) for side in missing}
    return pair.with_language_models([lms[0], lms[1]])


def warm_start(run: Run, pair: DualModel) -> None:
    """Train both directions, in place, on their likelihoods alone. The LMs are not run, which saves their time."""
    name = run.journal.stage(WARM_START, {})
    if not run.model.from_scratch:
        _check_sides(run, pair)
    _train(run, pair.with_language_models([]), schedule.warm_start_arguments(run, pair, name))
    if run.model.from_scratch:  # only now do its scores say something
        _check_sides(run, pair)


def train_dual(run: Run, pair: DualModel, name: str, **arguments: Any) -> DualModel:
    """A copy of `pair` after the dual stage. `arguments` replace `DualTrainingArguments` for this stage alone."""
    trained = trainable_copy(pair)
    _train(run, trained, schedule.dual_arguments(run, pair, run.journal.stage(name, arguments), **arguments))
    return trained


def trainable_copy(pair: DualModel) -> DualModel:
    """With translators of its own, and the same frozen LMs."""
    return copy.deepcopy(pair.with_language_models([])).with_language_models(pair.lms)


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

    on_main_process(keep_result)


def _check_sides(run: Run, pair: DualModel) -> None:
    for name, pairs in {**run.corpora.samples, "the validation set": run.corpora.validation}.items():
        warn_of_swapped_sides(pair, pairs, name)


def _train(run: Run, pair: DualModel, arguments: DualTrainingArguments | None) -> None:
    if arguments is not None:
        fit(
            run,
            DualSeq2SeqTrainer(pair, arguments, train_dataset=run.corpora.train, eval_dataset=run.corpora.validation),
        )


def _new_tokenizer(run: Run) -> PreTrainedTokenizerBase:
    sample = mixing.sample(run.corpora.train)
    text_bytes = mixing.size(run.corpora.train) * sum(len((x + y).encode()) for x, y in sample) / len(sample)
    size = run.preset.vocab_size(text_bytes, run.languages) if run.model.vocab_size is None else run.model.vocab_size
    sentences = (islice(mixing.shuffled(text, "tokenizer"), _TOKENIZER_SENTENCES) for text in run.corpora.texts)
    folder = run.output_dir / CHECKPOINTS_FOLDER / run.journal.stage("tokenizer", {})

    def tokenizer() -> PreTrainedTokenizerBase:
        if not folder.exists():
            trained = train_tokenizer(chain.from_iterable(sentences), size)
            with creating(folder) as scratch:
                trained.save_pretrained(scratch)
        return load_tokenizer(folder)

    return on_main_process(tokenizer)


def _dropout(run: Run, arch: str, tokenizer: PreTrainedTokenizerBase) -> float:
    if run.model.dropout is not None:
        return run.model.dropout
    if not run.data.train:
        return 0.1
    tokens = schedule.count_tokens(
        run.corpora.train, lambda pairs: [tuple(tokenizer(list(p)).input_ids) for p in pairs]
    )
    return presets.dropout(arch, tokens)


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


def _train_language_model(run: Run, side: int, tokenizer: PreTrainedTokenizerBase) -> LanguageModel:
    name, text = run.journal.stage(f"lm-{run.languages[side]}", {}), run.corpora.texts[side]
    set_seed(run.arguments.seed)
    lm = LanguageModel(run.preset.lm.build(tokenizer, _dropout(run, "gpt2", tokenizer)), tokenizer)
    if arguments := schedule.lm_arguments(run, lm, text, name):
        fit(run, LanguageModelTrainer(lm, arguments, train_dataset=text))
    scores = [score for score in lm.score([pair[side] for pair in run.corpora.validation]) if not math.isnan(score)]
    if scores:
        logger.info(f"{name}: a validation sentence has a mean log-probability of {sum(scores) / len(scores):.1f}.")
    return lm
