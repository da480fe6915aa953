"""Running one stage's trainer: from its start, from its last checkpoint or, if it has finished, not at all."""

import json
import logging
from functools import partial
from pathlib import Path
from typing import Any

from transformers.integrations import TensorBoardCallback
from transformers.trainer import OPTIMIZER_NAME

from hf_dual.data.mixing import evenly_spaced
from hf_dual.models.dropout import set_dropout
from hf_dual.models.pair import DualModel
from hf_dual.plan.stages import PairStage, Stage, telling_keywords
from hf_dual.runtime.memory import parked
from hf_dual.runtime.processes import on_main_process
from hf_dual.saving.files import checkpoints_in, creating
from hf_dual.saving.names import LOGS_FOLDER, WARM_START
from hf_dual.stages.arguments import title
from hf_dual.stages.own_code import code_digest
from hf_dual.stages.run import Run
from hf_dual.stages.words import prepare_words, rows_with_rehearsal
from hf_dual.training.base import SentenceTrainer

logger = logging.getLogger(__name__)

_LOGS_FILE = "logs.json"


def begin(run: Run, name: str, trainer_class: Any, keywords: dict[str, Any]) -> str:
    """The stage's folder. Its record has the trainer, so that one trainer's result is never taken for another's."""
    own = own_trainer(trainer_class)
    has_own_code = own or isinstance(trainer_class, partial) or run.compute_metrics
    code = code_digest(trainer_class, run.compute_metrics) if has_own_code else None
    return run.state.stage(name, telling_keywords(name, keywords) | own, code)


def own_trainer(trainer_class: Any) -> dict[str, str]:
    """A stage's setting that names its trainer, if that is somebody's own."""
    kind = getattr(trainer_class, "func", trainer_class)
    return {} if kind.__module__.startswith("hf_dual.training") else {"trainer_class": kind.__name__}


def is_baseline(stage: Stage) -> bool:
    """Whether it goes without the duality term on purpose."""
    return stage.name == WARM_START or stage.name.endswith("control")


def fit_pair(
    run: Run,
    stage: PairStage,
    trainer_class: Any,
    pair: DualModel,
    arguments: Any,
    is_untrained: bool = False,
    **data: Any,
) -> None:
    if stage.dropout is not None:
        set_dropout([pair.forward_model, pair.backward_model], stage.dropout)
    prepare_words(run, pair, has_hints=bool(stage.hint_share))
    data["train_dataset"] = rows_with_rehearsal(run, stage.rehearsal_share)
    data["eval_dataset"] = evenly_spaced(run.corpora.validation, stage.validation_sentences)
    metrics = {"compute_metrics": run.compute_metrics} if run.compute_metrics else {}
    trainer = trainer_class(pair, arguments, **data, **metrics)
    trainer.evaluates_first |= arguments.load_best_model_at_end and not (
        is_untrained or run.corpora.start_knows_validation
    )
    trainer.is_control = is_baseline(stage) or not run.has_todays_rules
    with parked([*run.pairs, *filter(None, [run.starting_pair])], but=pair.scorers):
        name = fit(run, stage, trainer)

    steps = max((int(row["step"]) for row in run.logs.get(name, ())), default=0)
    run.first_steps[name] = pair.xy.trained_steps
    pair.xy.trained_steps += steps
    if trainer.collapse:
        kept = " The best validated weights were kept." if arguments.load_best_model_at_end else ""
        run.state.note(trainer.collapse + kept)
    elif (arguments.early_stopping_patience or arguments.plateau_patience) and steps < arguments.max_steps:
        run.state.note(f"The stage {name} stopped early, after {steps:,} of {arguments.max_steps:,} steps.")


def fit(run: Run, stage: Stage, trainer: SentenceTrainer) -> str:
    """Gives the name under which the run has the stage's logs."""
    arguments = trainer.args
    folder = Path(arguments.output_dir)
    name, batches = title(stage, folder.name), arguments.world_size * arguments.gradient_accumulation_steps
    tokens = f"{batches} × {arguments.max_tokens_per_batch:,}" if batches > 1 else f"{arguments.max_tokens_per_batch:,}"
    rate = f"learning rate {arguments.learning_rate:.2g}"
    run.schedules[name] = f"{arguments.max_steps:,} steps of {tokens} tokens, {rate}{stage.describe()}"
    finished, checkpoints = on_main_process(lambda: ((folder / "result").exists(), checkpoints_in(folder)))
    if finished:
        logger.info(f"{arguments.run_name} has finished already.")
        trainer.load_weights(str(folder / "result"))
        if (logs := folder / "result" / _LOGS_FILE).exists():
            run.logs[name] = json.loads(logs.read_text(encoding="utf-8"))
        return name

    for callback in trainer.callback_handler.callbacks:
        if isinstance(callback, TensorBoardCallback):  # its events must outlive the checkpoints
            callback.logging_dir = str(Path(callback.logging_dir or run.output_dir / LOGS_FOLDER, name))
    last = checkpoints[-1] if checkpoints and not arguments.save_only_model else None
    logger.info(f"Training {arguments.run_name}: {run.schedules[name]}." + (f" Resuming from {last}." if last else ""))
    trainer.train(resume_from_checkpoint=last and str(last))
    # Mixed precision wraps `forward` for good, yet later stages must score alike whether this one ran or was loaded.
    trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False)
    run.logs[name] = trainer.state.log_history

    def keep_result() -> None:
        with creating(folder / "result") as scratch:
            trainer.model.save_pretrained(scratch)
            (scratch / _LOGS_FILE).write_text(json.dumps(trainer.state.log_history), encoding="utf-8")
        # The point of adapters is to be small, and a stage that has finished is never resumed.
        for checkpoint in checkpoints_in(folder) if run.flags.model.use_peft else ():
            (checkpoint / OPTIMIZER_NAME).unlink(missing_ok=True)

    on_main_process(keep_result)
    return name
