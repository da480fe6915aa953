"""The pair that a run starts from: existing models, or new ones with a new tokenizer."""

import logging
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from transformers import PreTrainedTokenizerBase, set_seed

from hf_dual.data import mixing
from hf_dual.data.conventions import Conventions
from hf_dual.evaluation.swapped import refuse_swapped_sides
from hf_dual.flags.recipes import SIZE_FLAGS, ModelSettings
from hf_dual.models.assembly import Text
from hf_dual.models.backbones import MarianSize
from hf_dual.models.pair import DualModel
from hf_dual.models.priming import prime
from hf_dual.models.tokenizer import adopt_tokenizer, train_tokenizer
from hf_dual.plan.presets import PRESETS
from hf_dual.plan.stages import PairStage
from hf_dual.runtime.processes import on_main_process
from hf_dual.saving.files import checkpoints_in, creating
from hf_dual.saving.loading import find_pair, load_tokenizer
from hf_dual.saving.names import CHECKPOINTS_FOLDER, STAGES_FOLDER, WARM_START
from hf_dual.stages import pretrained
from hf_dual.stages.precision import choose_precision
from hf_dual.stages.run import Run, stage
from hf_dual.training.preparation import check_attention_is_comparable, check_precision

logger = logging.getLogger(__name__)

_TOKENIZER_SENTENCES, _PRIMING_SENTENCES = 500_000, 50_000  # of each language, at most


@stage
def initial_pair(run: Run) -> DualModel:
    """Open the models that the run's settings name, or else build two untrained ones.

    Unless the settings give a precision, this also chooses bf16 for the run where that suits it.

    Args:
        run: From `start`.

    Returns:
        The pair that the run starts from, on its device.

    Example:
        >>> pair = stages.initial_pair(run)
    """
    settings = run.flags.model
    pair = _new_pair(run) if settings.from_scratch else run.opened or existing_pair(run)
    run.opened = None
    check_precision(pair, run.arguments.is_fp16)
    if any(isinstance(one, PairStage) and one.agreement for one in run.plan.stages):
        check_attention_is_comparable(pair)
    settings.describe(pair.config)
    pair = pair if hasattr(pair, "hf_device_map") else pair.to(run.arguments.device)
    if not settings.from_scratch:
        run.starting_pair = pair.with_language_models(pair.lms)
        for name in ("inference_weights", "table_weights"):  # until `tune` has judged them with the trained weights
            setattr(pair.config, name, {})
        if not run.state.continues:
            check_sides(run, pair)
    pair.config.conventions = _conventions(run, pair)
    choose_precision(run, pair)
    return pair


def _conventions(run: Run, pair: DualModel) -> dict[str, Any]:
    """An update's few sentences say less about a language than the pair's own did."""
    found = {}
    for lang, sentences in zip(run.languages, zip(*mixing.sample(run.corpora.train), strict=True), strict=True):
        new, old = Conventions.of(sentences), pair.conventions(lang)
        if not run.flags.model.from_scratch:
            new = old.with_lengths_of(new) if run.facts.is_update else new.with_lengths_of(old)
        found[lang] = asdict(new)
    return found


def existing_pair(run: Run) -> DualModel:
    settings = run.flags.model
    if run.state.record.former and (begun := on_main_process(lambda: _pair_of_the_run(run))):
        return pretrained.reopen(settings, begun, Text.of([]))  # with the vocabulary and the prompts of its release
    text = on_main_process(lambda: pretrained.training_text(run.corpora.train, run.corpora.monolingual))
    set_seed(run.arguments.seed)  # for the adapters
    if settings.init_from:
        return pretrained.reopen(settings, initial_folder(settings, run.arguments.hub_token), text)
    return pretrained.assemble(settings, run.languages, run.arguments.hub_token, text)


def initial_folder(settings: ModelSettings, token: str | None) -> Path:
    return find_pair(str(settings.init_from), revision=settings.init_revision, token=token)


def planned_tokenizer(run: Run) -> PreTrainedTokenizerBase:
    """That of the run's new models. This writes nothing."""
    folder = run.output_dir / CHECKPOINTS_FOLDER / "tokenizer"

    def make() -> PreTrainedTokenizerBase:
        if "tokenizer" in run.state.record.stages and folder.exists():
            return load_tokenizer(folder)
        if name := run.flags.model.tokenizer:
            return adopt_tokenizer(load_tokenizer(name, run.arguments.hub_token))
        sentences = (_some_sentences(text, _TOKENIZER_SENTENCES) for text in run.corpora.texts)
        size = run.state.record.plan and run.state.record.plan.get("vocab_size")
        return train_tokenizer(chain.from_iterable(sentences), size or run.planner.vocab_size())

    if run.tokenizer is None:
        run.tokenizer = on_main_process(make)
    return run.tokenizer


def saved_tokenizer(run: Run) -> PreTrainedTokenizerBase:
    """As it is read from its folder, so that a resumed run has the very same."""
    planned = planned_tokenizer(run)
    folder = run.output_dir / CHECKPOINTS_FOLDER / run.state.stage("tokenizer", {})

    def save() -> PreTrainedTokenizerBase:
        if not folder.exists():
            with creating(folder) as scratch:
                planned.save_pretrained(scratch)
        return load_tokenizer(folder)

    return on_main_process(save)


def check_sides(run: Run, pair: DualModel) -> None:
    sets = {"the validation set": run.corpora.validation, "the test set": run.corpora.test or []}
    for name, pairs in (run.corpora.samples | sets).items():
        refuse_swapped_sides(pair, pairs, name)


def _new_pair(run: Run) -> DualModel:
    tokenizer, settings, dropout = saved_tokenizer(run), run.plan.settings, run.plan.stage(WARM_START).dropout or 0.0
    arch, preset = settings["arch"], settings["preset"]
    size = PRESETS[preset].gru if arch == "gru" else MarianSize(*(settings[name] for name in SIZE_FLAGS))
    set_seed(run.arguments.seed)
    forward, backward = ((size.build(tokenizer, dropout), tokenizer) for _ in run.languages)
    pair = DualModel.from_models(forward, backward, source_lang=run.languages[0], target_lang=run.languages[1])
    pair.config.preset = preset
    if any(isinstance(one, PairStage) and one.tie_directions for one in run.plan.stages):
        pair.backward_model.load_state_dict(pair.forward_model.state_dict())
    if settings.get("prime_weights"):
        for direction, text in zip(pair.directions, run.corpora.texts[::-1], strict=True):
            prime(direction, on_main_process(partial(list, _some_sentences(text, _PRIMING_SENTENCES))))
    logger.info(
        f"Built two {arch} models of {pair.forward_model.num_parameters(only_trainable=True):,} parameters, "
        f"with a vocabulary of {len(tokenizer):,} and dropout {dropout}."
    )
    return pair


def _some_sentences(text: mixing.Rows, most: int) -> Iterator[str]:
    yield from islice(mixing.shuffled(text, "tokenizer"), most)


def _pair_of_the_run(run: Run) -> Path | None:
    """The starting pair as the run has saved it, or else a checkpoint of its warm start."""
    saved = run.output_dir / STAGES_FOLDER / WARM_START
    if f"saving {WARM_START}" in run.state.record.saved and saved.exists():
        return saved
    has_begun = WARM_START in run.state.record.stages
    return next(iter(checkpoints_in(run.output_dir / CHECKPOINTS_FOLDER / WARM_START)), None) if has_begun else None
