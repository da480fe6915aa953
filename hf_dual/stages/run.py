"""One run of a recipe: its plan, its inputs and its output folder."""

import logging
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast
from weakref import WeakKeyDictionary, WeakSet

from transformers import PreTrainedTokenizerBase

from hf_dual.data.fingerprints import Fingerprints
from hf_dual.data.mixing import shuffled
from hf_dual.dual_model.model import DualModel
from hf_dual.engines.choice import EngineOptions
from hf_dual.models.loading import load_tokenizer
from hf_dual.plan.flags import RecipeSettings
from hf_dual.plan.plan import Plan
from hf_dual.runtime import workers
from hf_dual.runtime.files import creating
from hf_dual.runtime.processes import is_main_process, on_main_process, spare_cores
from hf_dual.stages.inputs import Inputs
from hf_dual.storage.hub import Destination
from hf_dual.storage.names import CHECKPOINTS_FOLDER
from hf_dual.training.arguments import DualTrainingArguments

logger = logging.getLogger(__name__)
Function = TypeVar("Function", bound=Callable[..., Any])


class TrainingLog(NamedTuple):
    schedule: str  # in words
    first_step: int  # how long its model had trained before
    rows: list[dict[str, float]]


@dataclass
class Made:
    """What several stages need, once the first of them has made it."""

    lexicons: tuple[Any, ...] = ()
    phrase_tables: list[Any] = field(default_factory=list)
    replay: list[tuple[str, str]] = field(default_factory=list)


@dataclass
class Run:
    plan: Plan
    inputs: Inputs
    repository: Destination | None = None  # once it is known to exist
    compute_metrics: Any = None
    script: list[str | None] = field(default_factory=list)  # the release, and a digest of the file that started the run
    starting_model: DualModel | None = None  # the existing models as they were given
    made: Made = field(default_factory=Made)
    logs: dict[str, TrainingLog] = field(default_factory=dict)  # of the stages so far
    models: WeakSet[DualModel] = field(default_factory=WeakSet)  # that the stages gave, while the recipe holds them
    # For each of those, the settings of the stages that it has been through since the warm start.
    methods: WeakKeyDictionary[DualModel, list[dict[str, Any]]] = field(default_factory=WeakKeyDictionary)

    def __post_init__(self) -> None:
        self.arguments, self.languages = self.inputs.arguments, self.inputs.languages
        self.corpora, self.state, self.statistics = (
            self.inputs.corpora,
            self.inputs.state,
            self.plan.defaults.statistics,
        )
        self.output_dir: Path = self.state.folder
        self.stages: RecipeSettings = self.plan.recipe
        self.own_flags = self.plan.own
        self.engine = EngineOptions(batch_size=self.arguments.per_device_eval_batch_size)

    @cached_property
    def fingerprints(self) -> bytes | None:
        """Of all that the run's models have learnt from. None for a remote stream, which is never read whole."""

        def record() -> bytes:
            corpora = self.corpora
            sets = {"validation": corpora.validation, "test": corpora.test or []}
            return Fingerprints.of(shuffled(corpora.train, ""), sets, self.inputs.history.fingerprints).as_bytes()

        is_whole = self.inputs.history.fingerprints or not self.statistics.is_update
        return on_main_process(record) if is_whole and not self.corpora.is_remote else None

    def saved_tokenizer(self) -> PreTrainedTokenizerBase:
        """That of the run's new models, as it is read from its folder, so that a resumed run has the very same."""
        planned = self.inputs.tokenizer(self.plan.defaults.vocab_size())
        folder = self.output_dir / CHECKPOINTS_FOLDER / self.state.stage("tokenizer", {})

        def save() -> PreTrainedTokenizerBase:
            if not folder.exists():
                with creating(folder) as scratch:
                    planned.save_pretrained(scratch)
            return load_tokenizer(folder)

        return on_main_process(save)

    def with_precision(self, planned: DualTrainingArguments, **others: Any) -> Any:
        """A copy of a stage's arguments, with the precision that the run has chosen for its hardware."""
        chosen = {"bf16": True, "use_cpu": self.arguments.device.type == "cpu"} if self.state.record.bf16 else {}
        return replace(planned, **chosen | others)

    def announce(self) -> None:
        """Print the table of the finished run, and push its model if asked."""
        if is_main_process():
            folder = self.output_dir
            command = shlex.join(["hf-dual", "translate", str(folder), "--to", self.languages[1]])
            logger.info(f"The dual model is in {folder}. Try: {command}")
            print(self.state.record.report, flush=True)
            if self.arguments.push_to_hub:
                destination = self.repository or Destination.of_training(self.arguments, folder)
                destination.push(folder, created=self.repository is not None)


def stage(function: Function) -> Function:
    """A stage's first argument is its run, and it may use the spare cores."""

    @wraps(function)
    def following(run: Run, *args: Any, **kwargs: Any) -> Any:
        with workers.allowed(spare_cores(run.arguments.fast_paths)):
            result = function(run, *args, **kwargs)
        if isinstance(result, DualModel):
            run.models.add(result.use_fast_paths(run.arguments.fast_paths))
        return result

    return cast(Function, following)
