"""From the flags to a run that is ready to train."""

import logging
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

import hf_dual
from hf_dual.data.request import DEFAULT_LANGUAGES, Request
from hf_dual.errors import InputError
from hf_dual.models.config import DualConfig
from hf_dual.models.loading import read_config
from hf_dual.models.settings import check_languages
from hf_dual.plan.flags import MODEL_FLAGS, TEXT_FLAGS, DataSettings, ModelSettings
from hf_dual.plan.merging import arguments_class, given_to
from hf_dual.plan.migration import without_removed
from hf_dual.plan.plan import as_json
from hf_dual.plan.reading import Flags, read_flags
from hf_dual.runtime.processes import check_joined, is_main_process, on_every_process, on_main_process, use_idle_cores
from hf_dual.stages.corpora import ReadingRules, read_once
from hf_dual.stages.digests import file_digest, weights_digest
from hf_dual.stages.documents import refresh_documents
from hf_dual.stages.findings import list_mismatches
from hf_dual.stages.forecast import forecast
from hf_dual.stages.history import History
from hf_dual.stages.initial import initial_pair
from hf_dual.stages.inputs import Inputs, initial_folder
from hf_dual.stages.lengthening import reopen
from hf_dual.stages.planning import OtherRunError, check_same_text, deciding_flags, new_plan, stored_plan
from hf_dual.stages.run import Run
from hf_dual.stages.seeds import next_seed
from hf_dual.stages.state import Record, RunState
from hf_dual.storage.hub import Destination
from hf_dual.storage.names import MANIFEST_FILE, STATE_FILE, WARM_START
from hf_dual.storage.protection import check_inputs
from hf_dual.training.arguments import DualTrainingArguments
from hf_dual.training.preparation import check_arguments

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
    arguments = _shared_arguments(flags, has_own_metrics=compute_metrics is not None)
    initial = read_config(initial_folder(flags.model, arguments.hub_token)) if flags.model.init_from else None
    languages, known = _languages(flags.data, flags.model, initial)
    folder = Path(flags.training.pop("output_dir", f"runs/{'-'.join(languages)}")).expanduser()
    if seeds := flags.recipe.seeds:
        if arguments.push_to_hub:
            raise InputError("--seeds makes several models. Leave out --push_to_hub, and give one to hf-dual push.")
        flags.recipe.control = flags.recipe.control or True
    if flags.recipe.dry_run:
        with TemporaryDirectory() as scratch:
            run = _open(flags, arguments, languages, known, Path(scratch))
            forecast(run, initial_pair(run))
        if is_main_process():
            print(run.plan.as_yaml(), end="")
        raise SystemExit(0)
    if seeds:
        arguments.seed, folder = next_seed(seeds, folder)
        flags.training["seed"], flags.recipe.seeds = arguments.seed, None

    run = _open(flags, arguments, languages, known, folder)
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
        if not (run.output_dir / MANIFEST_FILE).exists():  # an earlier release began it
            run.state.write_plan(run.plan, statistics=as_json(asdict(run.statistics)))
    return run


def _open(
    flags: Flags,
    arguments: DualTrainingArguments,
    languages: tuple[str, str],
    known: Sequence[str | None],
    folder: Path,
) -> Run:
    """The run that goes on in `folder`, or else a new one that has taken it."""
    started = time.monotonic()
    config = DualConfig(source_lang=languages[0], target_lang=languages[1])
    models = {flag: name for flag in MODEL_FLAGS if (name := getattr(flags.model, flag))}
    inputs = [(flag, name) for flag in TEXT_FLAGS for name in flags.data.names(flag)] + list(models.items())
    check_inputs(folder, config, inputs, keeps_start=not given_to(WARM_START, flags).get("max_steps"))
    state = RunState(folder, config, flags.recipe.overwrite_output_dir)
    names = {flag: " ".join(flags.data.names(flag)) or None for flag in TEXT_FLAGS} | models
    model_digests = on_main_process(lambda: _model_digests(models, folder))

    history = History()
    if flags.model.init_from:
        start = initial_folder(flags.model, arguments.hub_token)
        history = History.of(read_config(start), start)
    while True:
        request = Request(languages, flags.data, arguments.hub_token, has_language_flags=True)
        is_filtered = not (flags.recipe.paper_form or "filter" in (flags.recipe.without or ()))
        rules = ReadingRules(**{"drops_mismatches": is_filtered} | state.record.reading)
        corpora = read_once(flags.data, request, rules, languages if state.continues else known, history)
        given = Inputs(flags.model, arguments, languages, corpora, history, state, started)
        without_removed(flags.removed, state.continues)
        try:
            plan = stored_plan(flags, given) if state.continues else new_plan(flags, given)
            if state.continues:
                check_same_text(state, corpora.digests | model_digests, names)
            break
        except OtherRunError:
            if not flags.recipe.overwrite_output_dir:
                raise
            state.forget()
    if state.record.finished and state.record.plan not in (None, plan.entries):
        reopen(state, config, deciding_flags(flags, given), plan)
    run = Run(plan, given)
    if flags.model.init_from and "test" in corpora.held_out and (corpora.is_remote or not history.is_known):
        corpora.notes.append(
            "The test pairs were held out of this run's training, but the starting model may know them."
        )
    if arguments.push_to_hub and not flags.recipe.dry_run:
        run.repository = on_main_process(Destination.of_training(arguments, folder).reserve)
    if not state.continues:
        record = Record(
            flags=deciding_flags(flags, given),
            overwrites=flags.recipe.overwrite_output_dir,
            texts=corpora.digests | model_digests,
            text_names=names,
            statistics=as_json(asdict(run.statistics)),
            reading=asdict(rules),
        )
        state.start_afresh(record, plan)
        list_mismatches(run)
    return run


def _shared_arguments(flags: Flags, has_own_metrics: bool) -> DualTrainingArguments:
    """From the flags for all stages. A mistake in them shows here, before any text is read."""
    given = flags.training
    if "use_cpu" not in given and torch.backends.mps.is_available():
        logger.info("Training on the CPU, as the other commands do. For Apple's GPU, give --use_cpu false.")
        given["use_cpu"] = True
    try:
        arguments = arguments_class(flags.main_stage)(**given | {"load_best_model_at_end": False})
    except (ValueError, ImportError) as error:
        raise InputError(str(error)) from error
    if arguments.early_stopping_patience and given.get("eval_strategy") == "no":
        raise InputError("--early_stopping_patience needs evaluations. Leave out --eval_strategy no.")
    check_joined(arguments.world_size)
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
            f"{model.init_from} is a dual model from {initial.source_lang} to {initial.target_lang}. "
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
