"""Running one stage's trainer: from its start, from its last checkpoint or, if it has finished, not at all."""

import json
import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from transformers import TrainerState
from transformers.integrations import TensorBoardCallback
from transformers.trainer import OPTIMIZER_NAME, TRAINER_STATE_NAME

from hf_dual.dual_model.model import DualModel
from hf_dual.runtime.files import checkpoints_in, creating, discard
from hf_dual.runtime.memory import parked
from hf_dual.runtime.processes import on_main_process
from hf_dual.stages.digests import code_digest
from hf_dual.stages.phrases import prepare_lexicons, replay_rows
from hf_dual.stages.run import Run, TrainingLog
from hf_dual.storage.names import CHECKPOINTS_FOLDER, LOGS_FOLDER
from hf_dual.training.arguments import DualTrainingArguments
from hf_dual.training.base import SentenceTrainer

logger = logging.getLogger(__name__)

_LOGS_FILE = "logs.json"


def begin(run: Run, name: str, trainer_class: Any, keywords: dict[str, Any], parts: Sequence[Any] = ()) -> str:
    """The stage's folder. Its record has all own code, so that one method's result is never taken for another's."""
    has_own_code = own_code(trainer_class, parts) or isinstance(trainer_class, partial) or run.compute_metrics
    code = code_digest(trainer_class, run.compute_metrics, *parts) if has_own_code else None
    # These only repeat that a stage is a control.
    usual = {"lambda_xy": 0, "lambda_yx": 0, "real_share": 1, "final_real_share": 1} if name.endswith("control") else {}
    return run.state.stage(name, keywords | own_code(trainer_class, parts), code, ignored=usual)


def own_code(trainer_class: Any, parts: Sequence[Any]) -> dict[str, str]:
    """Settings that name a stage's trainer and its further loss terms and augmentations, if they are somebody's own."""
    kind, names = getattr(trainer_class, "func", trainer_class), [getattr(part, "func", part) for part in parts]
    named = {} if kind.__module__.startswith("hf_dual.training") else {"trainer_class": kind.__name__}
    listed = " + ".join(getattr(part, "name", None) or getattr(part, "__name__", type(part).__name__) for part in names)
    return named | ({"own parts": listed} if parts else {})


def in_folder(run: Run, planned: DualTrainingArguments, folder: str) -> Any:
    """A stage's arguments as it will run."""
    run_name = "-".join(filter(None, [planned.run_name, title(planned, folder)]))
    return run.with_precision(planned, output_dir=str(run.output_dir / CHECKPOINTS_FOLDER / folder), run_name=run_name)


def title(arguments: DualTrainingArguments, folder: str) -> str:
    """The dual stage's folder is "dsl" whatever it runs, but only the duality term goes by that name in the logs."""
    return arguments.label if folder == "dsl" and not arguments.has_duality_term else folder


def training_data(run: Run, arguments: DualTrainingArguments) -> dict[str, Any]:
    """As a trainer of the directions takes it."""
    return {"train_dataset": run.corpora.train} | ({"replay": replay_rows(run)} if arguments.rehearsal_share else {})


def fit_directions(
    run: Run, trainer_class: Any, model: DualModel, arguments: Any, is_untrained: bool = False, **data: Any
) -> None:
    prepare_lexicons(run, model, substitutes=bool(arguments.hint_share))
    data |= training_data(run, arguments) | {"eval_dataset": run.corpora.validation}
    data |= {"compute_metrics": run.compute_metrics} if run.compute_metrics else {}
    trainer = trainer_class(model, arguments, **data)
    is_judged_fairly = not (is_untrained or run.corpora.start_knows_validation)
    trainer.evaluates_first |= arguments.load_best_model_at_end and is_judged_fairly
    trainer.may_lack_duality = True  # which the stage has checked
    with parked([*run.models, *filter(None, [run.starting_model])], but=model.scorers):
        name = fit(run, trainer, model.xy.trained_steps)
    steps = max((int(row["step"]) for row in run.logs[name].rows), default=0)
    model.xy.trained_steps += steps
    if trainer.collapse:
        kept = " The best validated weights were kept." if arguments.load_best_model_at_end else ""
        run.state.note(trainer.collapse + kept)
    elif (arguments.early_stopping_patience or arguments.plateau_patience) and steps < arguments.max_steps:
        run.state.note(f"The stage {name} stopped early, after {steps:,} of {arguments.max_steps:,} steps.")


def fit(run: Run, trainer: SentenceTrainer, first_step: int = 0) -> str:
    """Gives the name under which the run has the stage's logs."""
    arguments = trainer.args
    folder = Path(arguments.output_dir)
    name = title(arguments, folder.name)
    run.logs[name] = log = TrainingLog(_schedule(arguments), first_step, [])
    finished, checkpoints = on_main_process(lambda: (_has_result(folder, arguments.max_steps), checkpoints_in(folder)))
    if finished:
        logger.info(f"{arguments.run_name} has finished already.")
        trainer.load_weights(str(folder / "result"))
        if (logs := folder / "result" / _LOGS_FILE).exists():
            log.rows.extend(json.loads(logs.read_text(encoding="utf-8")))
        return name

    for callback in trainer.callback_handler.callbacks:
        if isinstance(callback, TensorBoardCallback):  # its events must outlive the checkpoints
            callback.logging_dir = str(Path(callback.logging_dir or run.output_dir / LOGS_FOLDER, name))
    last = checkpoints[-1] if checkpoints and not arguments.save_only_model else None
    logger.info(f"Training {arguments.run_name}: {log.schedule}." + (f" Resuming from {last}." if last else ""))
    trainer.train(resume_from_checkpoint=last and str(last))
    # Mixed precision wraps `forward` for good, yet later stages must score alike whether this one ran or was loaded.
    trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False)
    log.rows.extend(trainer.state.log_history)

    def keep_result() -> None:
        with creating(folder / "result") as scratch:
            trainer.model.save_pretrained(scratch)
            (scratch / _LOGS_FILE).write_text(json.dumps(trainer.state.log_history), encoding="utf-8")
        # The point of adapters is to be small, and a stage that has finished is never resumed.
        for checkpoint in checkpoints_in(folder) if run.plan.model.use_peft else ():
            (checkpoint / OPTIMIZER_NAME).unlink(missing_ok=True)

    on_main_process(keep_result)
    return name


def _has_result(folder: Path, steps: int) -> bool:
    """A stage that has been given more steps loses its own, and goes on from its last checkpoint."""
    for last in checkpoints_in(folder)[-1:]:
        if TrainerState.load_from_json(str(last / TRAINER_STATE_NAME)).max_steps < steps:
            discard(folder / "result")
    return (folder / "result").exists()


def _schedule(args: Any) -> str:
    batches = args.world_size * args.gradient_accumulation_steps
    tokens = f"{batches} × " * (batches > 1) + f"{args.batch_tokens:,}"
    parts = {
        f"λ {args.lambda_xy:g} and {args.lambda_yx:g}": not hasattr(args, "layers"),
        f"{args.phrase_share:.0%} phrase-pair augmentation": args.phrase_share,
        f"{args.hint_share:.0%} lexicon substitution": args.hint_share,
        "tied directions": args.tie_directions,
        f"R-Drop {args.r_drop:g} in {args.r_drop_share:.0%} of the steps": args.r_drop,
        f"{args.rehearsal_share:.0%} replay": args.rehearsal_share,
    }
    if hasattr(args, "method"):
        parts[f"{args.real_share:.0%} to {args.final_real_share:.0%} parallel text"] = True
        parts[f"{args.num_samples} {args.back_translation} of each sentence"] = True
    start = f"{args.max_steps:,} steps of {tokens} tokens, learning rate {args.learning_rate:.2g}"
    return ", ".join([start, *(text for text, is_on in parts.items() if is_on)])
