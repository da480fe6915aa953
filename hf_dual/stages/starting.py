"""From the flags to a run that is ready to train."""

import logging
import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

import hf_dual
from hf_dual.data.request import DEFAULT_LANGUAGES, Request
from hf_dual.errors import InputError
from hf_dual.flags.checks import check_arguments, check_given
from hf_dual.flags.reading import Flags, read_flags
from hf_dual.flags.recipes import MODEL_FLAGS, TEXT_FLAGS, DataSettings, ModelSettings, StageSettings
from hf_dual.models.config import DualConfig
from hf_dual.models.settings import check_languages
from hf_dual.plan.document import as_json
from hf_dual.runtime.launch import check_launch, use_idle_cores
from hf_dual.runtime.processes import is_main_process, on_every_process, on_main_process
from hf_dual.saving.hub import Destination
from hf_dual.saving.loading import read_config
from hf_dual.saving.names import STATE_FILE, WARM_START
from hf_dual.saving.protection import check_inputs
from hf_dual.stages.arguments import training_arguments
from hf_dual.stages.corpora import read_once
from hf_dual.stages.documents import refresh_documents
from hf_dual.stages.forecast import forecast
from hf_dual.stages.history import History
from hf_dual.stages.initial import initial_folder, initial_pair
from hf_dual.stages.own_code import file_digest, weights_digest
from hf_dual.stages.planning import binding_flags, settle_plan
from hf_dual.stages.run import Run
from hf_dual.stages.seeds import SeveralSeeds, current_seed, seed_folder
from hf_dual.stages.state import Record, RunState
from hf_dual.training.arguments import DualSemiArguments, DualTrainingArguments

logger = logging.getLogger(__name__)


def start(
    argv: Sequence[str] | None = None,
    *,
    monolingual: bool = False,
    compute_metrics: Any = None,
    own_flags: type | None = None,
    **settings: Any,
) -> Run:
    """Read a run's settings and its text, and make its plan. A mistake stops the run here, before anything trains.

    A dry run prints its plan and exits. So does a run of flags alone that has finished already, with its results.

    Args:
        argv: The flags. By default they are the command line's, unless `settings` are given.
        monolingual: Whether to take the settings that `train_semi` needs.
        compute_metrics: As for `DualSeq2SeqTrainer`; every stage that trains the directions gets it.
        own_flags: A dataclass whose fields become further flags. The run has their values as `run.own_flags`.
        **settings: Any flag as a Python value. A corpus may also be a list of pairs or a `datasets` data set.

    Returns:
        The run, which every other stage takes first.

    Example:
        >>> run = stages.start(train=pairs, validation=pairs, output_dir="my-run", lm_steps=1, max_steps=2)
    """
    flags = read_flags(argv, "semi" if monolingual else "dsl", own_flags, **settings)
    check_given(flags.training)
    _check_monolingual(flags.data, flags.model, flags.stages, monolingual)
    _check_training_pairs(flags.data, flags.model)
    if (seed := current_seed.get()) is not None:
        stages = replace(flags.stages, seeds=None, control=True)
        flags = replace(flags, stages=stages, training=flags.training | {"seed": seed})
    kind = DualSemiArguments if monolingual else DualTrainingArguments
    arguments = _training_arguments(kind, flags.training, has_own_metrics=compute_metrics is not None)
    initial = read_config(initial_folder(flags.model, arguments.hub_token)) if flags.model.init_from else None
    languages, known = _languages(flags.data, flags.model, initial)
    output_dir = Path(flags.training.pop("output_dir", f"runs/{'-'.join(languages)}")).expanduser()

    if flags.stages.seeds and arguments.push_to_hub:
        raise InputError("--seeds makes several pairs. Leave out --push_to_hub, and give one of them to hf-dual push.")
    if flags.stages.dry_run:
        _dry_run(flags, arguments, languages, known)
        raise SystemExit(0)
    if flags.stages.seeds:
        raise SeveralSeeds(flags.stages.seeds, output_dir)

    run = _open(flags, arguments, languages, known, output_dir if seed is None else seed_folder(output_dir, seed))
    run.compute_metrics = compute_metrics
    run.script = [hf_dual.__version__, file_digest(sys._getframe(1).f_code.co_filename)]
    if run.state.record.finished and not settings and not _may_have_been_edited(run):
        logger.info("This run has finished already. To repeat it, give --overwrite_output_dir.")
        refresh_documents(run)
        run.announce()
        raise SystemExit(0)
    if run.state.continues:
        if not all(on_every_process((run.output_dir / STATE_FILE).exists)):
            raise InputError(
                f"To go on with a run, every machine must see {run.output_dir}. Share it, or copy it to each."
            )
        logger.info(f"Going on with the run in {run.output_dir}.")
        if run.state.record.plan is None:
            run.state.record = replace(run.state.record, plan=run.plan.as_json(), facts=as_json(asdict(run.facts)))
            run.state.write_plan(run.plan.as_yaml())
    return run


def _open(
    flags: Flags,
    arguments: DualTrainingArguments,
    languages: tuple[str, str],
    known: Sequence[str | None],
    folder: Path,
) -> Run:
    """The run that goes on in `folder`, or else a new one that has taken it."""
    config = DualConfig(source_lang=languages[0], target_lang=languages[1])
    models = {flag: name for flag in MODEL_FLAGS if (name := getattr(flags.model, flag))}
    inputs = [(flag, name) for flag in TEXT_FLAGS for name in flags.data.names(flag)] + list(models.items())
    warm_steps = flags.stages.warm_start_steps or flags.pinned.get(WARM_START, {}).get("max_steps", "0") != "0"
    check_inputs(folder, config, inputs, keeps_start=not warm_steps)
    state = RunState(folder, config, flags.stages.overwrite_output_dir)
    names = {flag: " ".join(flags.data.names(flag)) or None for flag in TEXT_FLAGS} | models
    model_digests = on_main_process(lambda: _model_digests(models, folder))

    history = History()
    if flags.model.init_from:
        start = initial_folder(flags.model, arguments.hub_token)
        history = History.of(read_config(start), start)
    while True:
        request = Request(languages, flags.data, arguments.hub_token, has_language_flags=True)
        version = 1 if state.record.former else state.record.version
        corpora = read_once(flags.data, request, version, languages if state.continues else known, history)
        run = Run(flags, arguments, languages, folder, corpora, state, history)
        conflict = settle_plan(run, corpora.digests | model_digests, names)
        if not conflict:
            break
        if not flags.stages.overwrite_output_dir:
            raise InputError(conflict)
        state.forget()

    for stage in run.plan.stages:  # a wrong number in a config
        training_arguments(run, stage, stage.name)
    if flags.model.init_from and "test" in corpora.held_out and (corpora.is_remote or not history.is_known):
        corpora.notes.append(
            "The test pairs were held out of this run's training, but the starting pair may know them."
        )
    if arguments.push_to_hub and not flags.stages.dry_run:
        run.repository = on_main_process(Destination.of_training(arguments, folder).reserve)
    if not state.continues:
        record = Record(
            flags=binding_flags(run),
            overwrites=flags.stages.overwrite_output_dir,
            texts=corpora.digests | model_digests,
            text_names=names,
            facts=as_json(asdict(run.facts)),
            plan=run.plan.as_json(),
        )
        state.start_afresh(record, run.plan.as_yaml())
    return run


def _dry_run(
    flags: Flags, arguments: DualTrainingArguments, languages: tuple[str, str], known: Sequence[str | None]
) -> None:
    if flags.stages.seeds:
        flags = replace(flags, stages=replace(flags.stages, control=True))
    with TemporaryDirectory() as scratch:
        run = _open(flags, arguments, languages, known, Path(scratch))
        forecast(run, initial_pair(run))
    if is_main_process():
        print(run.plan.as_yaml(), end="")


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
    release, script = run.state.record.script or (None, None)
    return bool(run.state.record.code) or (release == run.script[0] and script != run.script[1])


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
    if not (is_semi or stages.round_trip or stages.round_trip_steps is not None):
        return
    if is_semi and model.from_scratch:
        raise InputError("Give a pair that translates already: --init_from, --model, or the two directions' models.")
    if not (data.source_mono or data.target_mono):
        raise InputError("Give monolingual text: --source_mono, --target_mono or both.")
    if not data.train:
        raise InputError("Give --train, the real pairs to mix in with the monolingual text.")
