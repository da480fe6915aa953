"""One run of a recipe: its flags, its text, its plan and its output folder."""

import logging
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary, WeakSet

from transformers import PreTrainedTokenizerBase

from hf_dual.data.fingerprints import Fingerprints
from hf_dual.data.mixing import shuffled
from hf_dual.decoding.engines.choice import EngineChoice
from hf_dual.flags.reading import Flags
from hf_dual.flags.recipes import StageSettings
from hf_dual.models.pair import DualModel
from hf_dual.plan.document import Plan
from hf_dual.plan.facts import Facts
from hf_dual.plan.planner import Planner
from hf_dual.plan.presets import Recipe
from hf_dual.runtime import workers
from hf_dual.runtime.processes import is_main_process, on_main_process, spare_cores
from hf_dual.runtime.speed import fast_paths
from hf_dual.saving.hub import Destination
from hf_dual.stages.corpora import Corpora
from hf_dual.stages.history import History
from hf_dual.stages.migration import former_recipe, recipe_of_version_2
from hf_dual.stages.state import VERSION, RunState
from hf_dual.training.arguments import DualTrainingArguments

logger = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass
class Run:
    flags: Flags
    arguments: DualTrainingArguments  # the flags' training arguments, over the class's defaults
    languages: tuple[str, str]
    output_dir: Path
    corpora: Corpora
    state: RunState
    history: History  # of the pair that it starts from
    compute_metrics: Any = None
    facts: Facts = field(init=False)
    plan: Plan = field(init=False)
    script: list[str | None] = field(default_factory=list)  # the release, and a digest of the file that started the run
    repository: Destination | None = None  # once it is known to exist

    tokenizer: PreTrainedTokenizerBase | None = None  # for new models, from planning until it is saved
    opened: DualModel | None = None  # the existing models, from planning until `initial_pair`
    starting_pair: DualModel | None = None  # those models as they were given
    pairs: WeakSet[DualModel] = field(default_factory=WeakSet)  # that the stages gave, while the recipe holds them
    lexicons: tuple[Any, ...] = ()  # once a stage has needed them
    phrase_tables: list[Any] = field(default_factory=list)  # likewise
    rehearsal: list[tuple[str, str]] = field(default_factory=list)  # likewise
    # For each pair that a stage gave, the settings of the stages that it has been through since the warm start.
    methods: WeakKeyDictionary[DualModel, list[dict[str, Any]]] = field(default_factory=WeakKeyDictionary)
    schedules: dict[str, str] = field(default_factory=dict)  # of the stages so far, in words
    logs: dict[str, list[dict[str, float]]] = field(default_factory=dict)  # of those stages
    first_steps: dict[str, int] = field(default_factory=dict)  # how long the pair had trained before each of them

    @property
    def stages(self) -> StageSettings:
        return self.flags.stages

    @property
    def own_flags(self) -> Any:
        return self.flags.own

    @property
    def former_recipe(self) -> Recipe | None:
        record = self.state.record
        if record.former:
            return former_recipe(record.former)
        is_chosen_by_size = record.version == 2 and not (self.stages.paper_form or self.facts.is_generated)
        return recipe_of_version_2(self.facts) if is_chosen_by_size else None

    @property
    def has_todays_rules(self) -> bool:
        """Or else an earlier release began it, and it goes on as it began."""
        return self.state.record.version == VERSION and not self.state.record.former

    @cached_property
    def fingerprints(self) -> bytes | None:
        """Of all that the run's pairs have learnt from. None for a remote stream, which is never read whole."""

        def record() -> bytes:
            corpora = self.corpora
            sets = {"validation": corpora.validation, "test": corpora.test or []}
            return Fingerprints.of(shuffled(corpora.train, ""), sets, self.history.fingerprints).as_bytes()

        is_whole = self.history.fingerprints or not self.facts.is_update
        return on_main_process(record) if is_whole and not self.corpora.is_remote else None

    @property
    def planner(self) -> Planner:
        return Planner(self.flags, self.facts, self.former_recipe)

    @property
    def engine(self) -> EngineChoice:
        return EngineChoice(batch_size=self.arguments.per_device_eval_batch_size)

    def announce(self) -> None:
        """Print the table of the finished run, and push its pair if asked."""
        if is_main_process():
            folder = self.output_dir
            command = shlex.join(["hf-dual", "translate", str(folder), "--to", self.languages[1]])
            logger.info(f"The pair is in {folder}. Try: {command}")
            print(self.state.record.report, flush=True)
            if self.arguments.push_to_hub:
                destination = self.repository or Destination.of_training(self.arguments, folder)
                destination.push(folder, created=self.repository is not None)


def stage(function: Function) -> Function:
    """A stage's first argument is its run, whose `--no_fast_paths` it follows."""

    @wraps(function)
    def following(run: Run, *args: Any, **kwargs: Any) -> Any:
        with fast_paths(run.arguments.fast_paths), workers.allowed(spare_cores()):
            result = function(run, *args, **kwargs)
        if isinstance(result, DualModel):
            run.pairs.add(result)
        return result

    return cast(Function, following)
