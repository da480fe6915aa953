"""From the flags to a run that is ready to train."""

import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

import hf_dual
from hf_dual.data import mixing
from hf_dual.data.request import DEFAULT_LANGUAGES, Request
from hf_dual.errors import InputError
from hf_dual.files import STATE_FILE
from hf_dual.models.config import DualConfig, check_languages
from hf_dual.models.saving.hub import Destination
from hf_dual.models.storage import read_config
from hf_dual.processes import on_every_process, on_main_process
from hf_dual.reporting.card import MODEL_FLAGS
from hf_dual.settings.recipes import TEXT_FLAGS, DataSettings, ModelSettings, StageSettings
from hf_dual.stages.corpora import read_once
from hf_dual.stages.documents import refresh_documents
from hf_dual.stages.presets import phrase_recipe
from hf_dual.stages.run import Run, initial_folder
from hf_dual.stages.setup.checks import check_arguments, check_given
from hf_dual.stages.setup.flags import parse_flags
from hf_dual.stages.setup.launch import check_launch, use_idle_cores
from hf_dual.stages.setup.own_code import file_digest, weights_digest
from hf_dual.stages.setup.protection import check_inputs
from hf_dual.stages.setup.state import RunState, binding_settings
from hf_dual.training.arguments import LAMBDAS, DualSemiArguments, DualTrainingArguments

logger = logging.getLogger(__name__)


def start(
    argv: Sequence[str] | None = None, *, monolingual: bool = False, compute_metrics: Any = None, **settings: Any
) -> Run:
    """Read a run's settings and its text. A mistake in either stops the run here, before anything trains.

    If a run that has only flags has finished already, this shows its results, pushes it if asked, and exits.

    Args:
        argv: The flags. By default they are the command line's, unless `settings` are given.
        monolingual: Whether to take the settings that `train_semi` needs.
        compute_metrics: As for `DualSeq2SeqTrainer`; every stage that trains the directions gets it.
        **settings: Any flag as a Python value. A corpus may also be a list of pairs or a `datasets` data set.

    Returns:
        The run, which every other stage takes first.

    Example:
        >>> run = stages.start(train=pairs, validation=pairs, output_dir="my-run", lm_steps=1, max_steps=2)
    """
    training = DualSemiArguments if monolingual else DualTrainingArguments
    data, model, stages, given = parse_flags(argv, training, **settings)
    check_given(given)
    _check_monolingual(data, model, stages, monolingual)
    _check_training_pairs(data, model)
    arguments = _training_arguments(training, given, has_own_metrics=compute_metrics is not None)

    initial = read_config(initial_folder(model, arguments)) if model.init_from else None
    languages, known = _languages(data, model, initial)
    output_dir = Path(given.pop("output_dir", f"runs/{'-'.join(languages)}")).expanduser()
    own_preset = initial.preset if initial else None
    preset = model.preset or own_preset or ("base" if arguments.device.type == "cuda" and data.train else "tiny")
    is_paper = stages.paper_form or LAMBDAS & given.keys() or given.get("max_steps") == 0
    # The duality term has only ever harmed pretrained models.
    unasked = LAMBDAS - given.keys() if not (model.from_scratch or own_preset or stages.paper_form) else set()

    config = DualConfig(source_lang=languages[0], target_lang=languages[1])
    binding = binding_settings([data, model, stages], given, arguments) | dict.fromkeys(unasked, 0.0)
    binding |= {"source_lang": languages[0], "target_lang": languages[1], "preset": preset}
    models = {flag: name for flag in MODEL_FLAGS if (name := getattr(model, flag))}
    inputs = [(flag, name) for flag in TEXT_FLAGS for name in data.names(flag)] + list(models.items())
    check_inputs(output_dir, config, inputs, keeps_start=not stages.warm_start_steps)
    state = RunState(output_dir, binding, config, stages.overwrite_output_dir, unasked)

    request = Request(languages, data, arguments.hub_token, has_language_flags=True)
    version = state.version
    corpora = read_once(data, request, version, languages if state.continues else known)
    repository = Destination.of_training(arguments, output_dir)
    reserved = on_main_process(repository.reserve) if arguments.push_to_hub else None
    is_tiny_marian = model.from_scratch and preset == "tiny" and model.arch != "gru"
    pairs = mixing.size(corpora.train) + (len(corpora.test or ()) if "test" in corpora.held_out else 0)
    recipe = phrase_recipe(pairs) if data.corpora("train") else None
    if recipe == "small" and model.from_scratch and preset == "base" and not model.preset:
        logger.warning("This corpus is small for the preset base. With --preset tiny it gets the phrase recipe.")
    names = {flag: " ".join(data.names(flag)) or None for flag in TEXT_FLAGS} | models
    digests = corpora.digests | on_main_process(lambda: _model_digests(models, output_dir))
    state.begin(digests, names, recipe if is_tiny_marian and not is_paper else None)
    if state.version != version:  # an older run has been overwritten after all
        corpora = read_once(data, request, state.version, known)
    for name in unasked:
        given[name] = state.entries["settings"][name]
        setattr(arguments, name, given[name])
    if model.init_from and "test" in corpora.held_out:
        corpora.notes.append(
            "The test pairs were held out of this run's training, but the starting pair may know them."
        )

    script = [hf_dual.__version__, file_digest(sys._getframe(1).f_code.co_filename)]
    parts = data, model, stages, given, arguments
    run = Run(*parts, languages, preset, output_dir, corpora, state, reserved, compute_metrics, script)
    if state.finished and not settings and not _may_have_been_edited(run):
        logger.info("This run has finished already. To repeat it, give --overwrite_output_dir.")
        refresh_documents(run)
        run.announce()
        raise SystemExit(0)
    if state.continues:
        if not all(on_every_process((output_dir / STATE_FILE).exists)):
            raise InputError(f"To go on with a run, every machine must see {output_dir}. Share it, or copy it to each.")
        logger.info(f"Going on with the run in {output_dir}.")
    return run


def _training_arguments(training: type, given: dict[str, Any], has_own_metrics: bool) -> DualTrainingArguments:
    if "use_cpu" not in given and torch.backends.mps.is_available():
        logger.info("Training on the CPU, as the other commands do. For Apple's GPU, give --use_cpu false.")
        given["use_cpu"] = True
    try:
        arguments = training(**given)
    except (ValueError, ImportError) as error:
        raise InputError(str(error)) from error
    if arguments.early_stopping_patience and given.get("eval_strategy") == "no":
        raise InputError("--early_stopping_patience needs evaluations. Leave out --eval_strategy no.")
    check_launch(arguments.world_size)
    check_arguments(arguments, has_own_metrics)
    if arguments.device.type == "cpu":
        use_idle_cores()
    return arguments


def _languages(
    data: DataSettings, model: ModelSettings, initial: DualConfig | None
) -> tuple[tuple[str, str], Sequence[str | None]]:
    """The two, and the same with None for one that the training pairs have to name, since nothing else does."""
    usual = initial.languages if initial else DEFAULT_LANGUAGES
    languages = data.source_lang or usual[0], data.target_lang or usual[1]
    check_languages(*languages)
    if initial and languages != initial.languages:
        raise InputError(
            f"{model.init_from} is a pair from {initial.source_lang} to {initial.target_lang}. "
            "Leave out --source_lang and --target_lang, or make them match."
        )
    is_in_memory = not any(isinstance(corpus, str) for corpus in data.corpora("train"))
    if initial or (is_in_memory and model.from_scratch):
        return languages, languages
    return languages, (data.source_lang, data.target_lang)


def _model_digests(models: dict[str, str], output_dir: Path) -> dict[str, str]:
    """Of those in local folders, except for the ones that this run replaces."""
    folders = {flag: Path(name).expanduser().resolve() for flag, name in models.items()}
    return {
        flag: weights_digest(folder)
        for flag, folder in folders.items()
        if folder.is_dir() and not folder.is_relative_to(output_dir.resolve())
    }


def _may_have_been_edited(run: Run) -> bool:
    """Whether a finished run has to go through its stages again, which compare their own settings and code."""
    release, script = run.state.entries.get("recipe", (None, None))
    return "code" in run.state.entries or (release == run.recipe_digest[0] and script != run.recipe_digest[1])


def _check_training_pairs(data: DataSettings, model: ModelSettings) -> None:
    """The generated corpus is for a first look at a run, and nobody's own models or text belong with it."""
    own = [flag for flag in MODEL_FLAGS[:3] if getattr(model, flag)] + [
        flag for flag in TEXT_FLAGS if data.corpora(flag)
    ]
    if own and not data.corpora("train"):
        raise InputError(f"--{own[0]} needs --train, the pairs to learn from.")


def _check_monolingual(data: DataSettings, model: ModelSettings, stages: StageSettings, is_semi: bool) -> None:
    if is_semi and stages.round_trip:
        raise InputError("--round_trip is a flag of dsl. Here the round trip is the default --method.")
    if not (is_semi or stages.round_trip):
        if data.source_mono or data.target_mono:
            logger.info(
                "The directions will not train on the monolingual text; new language models and a new vocabulary "
                "read it. With --round_trip the directions learn from it too, which gains most on a small corpus."
            )
        return
    if is_semi and model.from_scratch:
        raise InputError("Give a pair that translates already: --init_from, --model, or the two directions' models.")
    if not (data.source_mono or data.target_mono):
        raise InputError("Give monolingual text: --source_mono, --target_mono or both.")
    if not data.train:
        raise InputError("Give --train, the real pairs to mix in with the monolingual text.")
