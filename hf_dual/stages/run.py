"""One run of a recipe: its settings, its text and its output folder."""

import logging
import shlex
from dataclasses import dataclass, field, replace
from functools import wraps
from pathlib import Path
from typing import Any, cast

from hf_dual.inference.engines import EngineChoice
from hf_dual.models.pair import DualModel
from hf_dual.models.saving.hub import Destination
from hf_dual.models.storage import find_pair
from hf_dual.processes import is_main_process
from hf_dual.settings.recipes import DataSettings, ModelSettings, StageSettings
from hf_dual.speed import Function, fast_paths
from hf_dual.stages.corpora import Corpora
from hf_dual.stages.presets import PAPER, PHRASE_RECIPES, PRESETS, Preset, Recipe
from hf_dual.stages.setup.state import RunState
from hf_dual.training.arguments import DualTrainingArguments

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
    recipe_digest: list[str | None] = field(default_factory=list)  # the release, and the file that started the run
    kept: dict[str, DualModel] = field(default_factory=dict)  # the existing models that it started from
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


def initial_folder(model: ModelSettings, arguments: DualTrainingArguments) -> Path:
    return find_pair(str(model.init_from), revision=model.init_revision, token=arguments.hub_token)
