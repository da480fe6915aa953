"""From a stage of the plan to the arguments of its trainer."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any

from hf_dual.errors import InputError
from hf_dual.flags.checks import IN_SEMI, WITH_LMS
from hf_dual.models.scorers import Scorer
from hf_dual.plan.stages import MUON, STAGE_FLAGS, LanguageModelStage, MonolingualStage, PairStage, Stage
from hf_dual.runtime.hardware import fitting_tokens
from hf_dual.saving.names import CHECKPOINTS_FOLDER, WARM_START
from hf_dual.stages.run import Run
from hf_dual.training.arguments import DualSemiArguments, DualTrainingArguments

_PLATEAU_INTERVAL = 1000  # steps, in which a model that still learns shows it
_R_DROP_MEMORY = 4  # against a plain step: two passes, which keep their distributions


def training_arguments(
    run: Run, stage: Stage, folder: str, scorers: Sequence[Scorer] = (), keywords: Mapping[str, Any] | None = None
) -> Any:
    """None for a stage of no steps. `keywords` are a recipe's own for this stage, and `stage` has those of the plan.

    The `scorers` are the models that will train, whose size limits that of a batch.
    """
    if stage.max_steps == 0:
        return None
    kind = DualSemiArguments if isinstance(stage, MonolingualStage) else DualTrainingArguments
    names, keywords = {setting.name for setting in fields(kind)}, dict(keywords or {})
    if unknown := keywords.keys() - names - STAGE_FLAGS:
        raise InputError(f"A stage has no setting {min(unknown)}.")
    given = {name: value for name, value in run.flags.training.items() if name in names} | keywords

    chosen = _housekeeping(run, stage, given) | {
        name: value for name, value in given.items() if name not in STAGE_FLAGS
    }
    chosen |= {name: value for name, value in asdict(stage).items() if name in names}
    chosen |= {"warmup_steps": stage.warmup, "push_to_hub": False} | _batches(run, stage, given, scorers)
    chosen |= {"muon": True} if stage.optimizer == MUON else {"optim": stage.optimizer}
    chosen["output_dir"] = str(run.output_dir / CHECKPOINTS_FOLDER / folder)
    chosen["run_name"] = "-".join(filter(None, [given.get("run_name"), title(stage, folder)]))
    if isinstance(stage, PairStage):
        chosen["attention_agreement"] = stage.agreement
        seed = run.arguments.seed if run.arguments.data_seed is None else run.arguments.data_seed
        if stage.data_seed_offset and "data_seed" not in keywords:
            chosen["data_seed"] = seed + stage.data_seed_offset
    if isinstance(stage, LanguageModelStage):
        chosen |= {"eval_strategy": "no", "load_best_model_at_end": False, "metric_for_best_model": None}
        chosen["save_strategy"] = "no" if run.arguments.save_strategy == "no" else "steps"
    is_measured_later = given.get("metric_for_best_model", "").removeprefix("eval_") in (*WITH_LMS, *IN_SEMI)
    if stage.name == WARM_START and is_measured_later:
        chosen |= {"metric_for_best_model": "bleu", "greater_is_better": True}

    strategies = chosen["eval_strategy"], chosen.get("save_strategy")
    keeps_best = "load_best_model_at_end" not in chosen and "no" not in strategies
    if keeps_best:
        chosen.setdefault("metric_for_best_model", run.arguments.deciding_metric)
    try:
        arguments = kind(**chosen)
    except ValueError as error:
        raise InputError(f"In the stage {folder}: {error}") from error
    # Set afterwards, since this trainer saves at each evaluation and so needs no matching intervals.
    arguments.load_best_model_at_end |= keeps_best
    return arguments


def title(stage: Stage, folder: str) -> str:
    """The dual stage's folder is "dsl" whatever it runs, but only the duality term goes by that name in the logs."""
    return stage.label if folder == "dsl" and isinstance(stage, PairStage) and not stage.has_duality_term else folder


def _batches(run: Run, stage: Stage, given: dict[str, Any], scorers: Sequence[Scorer]) -> dict[str, int]:
    """A lowered budget or a lack of memory cuts each batch into parts, which leaves the updates as planned."""
    fitting = given.get("max_tokens_per_batch") or stage.tokens_per_batch
    if scorers and "max_tokens_per_batch" not in given:
        fitting = fitting_tokens(scorers, max(scorer.vocab_size for scorer in scorers), run.arguments.device)
        if isinstance(stage, PairStage) and stage.r_drop:
            fitting = max(1, fitting // _R_DROP_MEMORY)
    parts = math.ceil(stage.tokens_per_batch / fitting)
    sentences = given.get("per_device_train_batch_size", run.arguments.per_device_train_batch_size)
    return {
        "max_tokens_per_batch": max(1, stage.tokens_per_batch // parts),
        "per_device_train_batch_size": math.ceil(sentences / parts),
        "gradient_accumulation_steps": math.ceil(stage.batches_per_update / run.arguments.world_size) * parts,
    }


def _housekeeping(run: Run, stage: Stage, given: dict[str, Any]) -> dict[str, Any]:
    """How often a stage logs, validates and saves, unless a flag says."""
    steps, evaluations = stage.max_steps, 6 if isinstance(stage, MonolingualStage) else 3
    interval = max(math.ceil(steps / evaluations), 1500 // evaluations) if steps < 20_000 else 5000
    if isinstance(stage, PairStage) and stage.plateau_patience:
        interval = min(interval, max(_PLATEAU_INTERVAL, math.ceil(steps / 20)))
    if patience := run.arguments.early_stopping_patience:  # often enough for it to run out
        interval = min(interval, math.ceil(steps / (4 * patience)))
    defaults: dict[str, Any] = {
        "logging_steps": max(1, min(steps // 10, 500)),
        "eval_strategy": "steps",
        "eval_steps": interval,
        "save_steps": min(interval, 1000),
        "save_total_limit": 2,
        "disable_tqdm": False,
        "ddp_find_unused_parameters": not run.flags.model.from_scratch,  # M2M100, for one, drops whole layers
    }
    if given.get("load_best_model_at_end"):  # which requires that saves fall on evaluations
        defaults["save_steps"] = given.get("eval_steps", interval)
    if run.state.record.bf16:
        defaults |= {"bf16": True, "use_cpu": run.arguments.device.type == "cpu"}
    return defaults
