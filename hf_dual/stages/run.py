"""One run of a recipe: its settings, its text and its output folder."""

import logging
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import wraps
from pathlib import Path
from typing import Any, cast

import torch

from hf_dual.data import mixing
from hf_dual.errors import InputError
from hf_dual.files import STATE_FILE
from hf_dual.inference.engines import EngineChoice
from hf_dual.models.config import DualConfig, check_languages
from hf_dual.models.saving.hub import Destination
from hf_dual.models.storage import find_pair, read_config
from hf_dual.processes import is_main_process, on_every_process, on_main_process
from hf_dual.reporting.card import MODEL_FLAGS
from hf_dual.settings.recipes import TEXT_FLAGS, DataSettings, ModelSettings, StageSettings
from hf_dual.speed import Function, fast_paths
from hf_dual.stages.corpora import Corpora, read_once
from hf_dual.stages.presets import PAPER, PHRASE_RECIPES, PRESETS, Preset, Recipe, phrase_recipe
from hf_dual.stages.setup.checks import check_arguments
from hf_dual.stages.setup.flags import parse_flags
from hf_dual.stages.setup.launch import check_launch, use_idle_cores
from hf_dual.stages.setup.protection import check_inputs
from hf_dual.stages.setup.state import RunState, binding_settings
from hf_dual.training.arguments import LAMBDAS, DualSemiArguments, DualTrainingArguments

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    data: DataSettings
    model: ModelSettings
    stages: StageSettings
    given: dict[str, Any]  # the training arguments that the user set
    arguments: DualTrainingArguments  # those, over the class's defaults
    languages: tuple[str, str]
    preset_name: str
    output_dir: Path
    corpora: Corpora
    state: RunState
    repository: Destination | None  # once it is known to exist
    compute_metrics: Any = None
    schedules: dict[str, str] = field(default_factory=dict)  # of the stages so far, in words
    logs: dict[str, list[dict[str, float]]] = field(default_factory=dict)  # of those stages
    first_steps: dict[str, int] = field(default_factory=dict)  # how long the pair had trained before each of them

    @property
    def preset(self) -> Preset:
        return PRESETS[self.preset_name]

    @property
    def recipe(self) -> Recipe:
        """It is settled when a run first starts."""
        if (name := self.state.entries.get("phrase_recipe")) is True:  # of a run from before the recipes had names
            return replace(PHRASE_RECIPES["small"], length=1.0, attention_agreement=0.0)
        return PHRASE_RECIPES[name] if name else PAPER

    @property
    def engine(self) -> EngineChoice:
        return EngineChoice(batch_size=self.arguments.per_device_eval_batch_size)

    def announce(self) -> None:
        """Print the table of the finished run, and push its pair if asked."""
        if is_main_process():
            folder = self.output_dir
            command = shlex.join(["hf-dual", "translate", str(folder), "--to", self.languages[1]])
            logger.info(f"The pair is in {folder}. Try: {command}")
            print(self.state.entries["report"], flush=True)
            if self.arguments.push_to_hub:
                destination = self.repository or Destination.of_training(self.arguments, folder)
                destination.push(folder, created=self.repository is not None)


def stage(function: Function) -> Function:
    """A stage's first argument is its run, whose `--no_fast_paths` it follows."""

    @wraps(function)
    def following(run: Run, *args: Any, **kwargs: Any) -> Any:
        with fast_paths(run.arguments.fast_paths):
            return function(run, *args, **kwargs)

    return cast(Function, following)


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
    _check_monolingual(data, model, stages, monolingual)
    if given.pop("resume_from_checkpoint", None):
        raise InputError(
            "Leave out --resume_from_checkpoint: the same command goes on by itself where it stopped. "
            "To start a new run from a checkpoint, give it to --init_from."
        )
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
    check_arguments(arguments, has_own_metrics=compute_metrics is not None)
    if arguments.device.type == "cpu":
        use_idle_cores()

    initial = read_config(initial_folder(model, arguments)) if model.init_from else DualConfig()
    languages = (data.source_lang or initial.source_lang, data.target_lang or initial.target_lang)
    check_languages(*languages)
    if model.init_from and languages != initial.languages:
        raise InputError(
            f"{model.init_from} is a pair from {initial.source_lang} to {initial.target_lang}. "
            "Leave out --source_lang and --target_lang, or make them match."
        )
    output_dir = Path(given.pop("output_dir", f"runs/{'-'.join(languages)}")).expanduser()
    preset = model.preset or initial.preset or ("base" if arguments.device.type == "cuda" and data.train else "tiny")
    config = DualConfig(source_lang=languages[0], target_lang=languages[1])
    binding = binding_settings([data, model, stages], given, arguments)
    binding |= {"source_lang": languages[0], "target_lang": languages[1], "preset": preset}
    inputs = [(flag, name) for flag in TEXT_FLAGS for name in data.names(flag)]
    inputs += [(flag, name) for flag in MODEL_FLAGS if (name := getattr(model, flag))]
    check_inputs(output_dir, config, inputs, keeps_start=not stages.warm_start_steps)
    state = RunState(output_dir, binding, config, stages.overwrite_output_dir)

    corpora = read_once(data, languages, arguments.hub_token)
    repository = Destination.of_training(arguments, output_dir)
    reserved = on_main_process(repository.reserve) if arguments.push_to_hub else None
    is_paper = stages.paper_form or LAMBDAS & given.keys() or given.get("max_steps") == 0
    is_tiny_marian = model.from_scratch and preset == "tiny" and model.arch != "gru"
    recipe = phrase_recipe(mixing.size(corpora.train)) if data.corpora("train") else None
    if recipe == "small" and model.from_scratch and preset == "base" and not model.preset:
        logger.warning("This corpus is small for the preset base. With --preset tiny it gets the phrase recipe.")
    names = {flag: " ".join(data.names(flag)) or None for flag in TEXT_FLAGS}
    state.begin(corpora.digests, names, recipe if is_tiny_marian and not is_paper else None)
    parts = data, model, stages, given, arguments
    run = Run(*parts, languages, preset, output_dir, corpora, state, reserved, compute_metrics)
    if state.finished and not settings:
        logger.info("This run has finished already. To repeat it, give --overwrite_output_dir.")
        run.announce()
        raise SystemExit(0)
    if state.continues:
        if not all(on_every_process((output_dir / STATE_FILE).exists)):
            raise InputError(f"To go on with a run, every machine must see {output_dir}. Share it, or copy it to each.")
        logger.info(f"Going on with the run in {output_dir}.")
    return run


def initial_folder(model: ModelSettings, arguments: DualTrainingArguments) -> Path:
    return find_pair(str(model.init_from), revision=model.init_revision, token=arguments.hub_token)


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
        raise InputError("Give --train, the real pairs to mix in. With --real_share 0, no step trains on them.")
