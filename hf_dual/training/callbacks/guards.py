"""Stopping a training that has gone wrong or has stalled, before its best checkpoint is lost."""

import logging
import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from transformers import TrainerCallback, TrainerControl, TrainerState

from hf_dual.errors import NonFiniteLossError
from hf_dual.evaluation.collapse import diagnosis
from hf_dual.models.engine import evaluating
from hf_dual.runtime.files import checkpoints_in

logger = logging.getLogger(__name__)

_PATIENCE = 100  # groups of tensors on an accelerator that may wait for their check


class FiniteGuard:
    """Notices NaN and infinity without making the host wait for a GPU in every step."""

    def __init__(self, trainer: Any) -> None:
        self.trainer = trainer
        self.last_inputs: dict[str, Any] | None = None
        self._waiting: list[tuple[int, dict[str, Tensor], list[Tensor]]] = []

    def watch(self, tensors: Mapping[str, Tensor], decisive: str | None = None) -> None:
        """With `decisive`, the others only explain a fault in that one, so causes should come before their effects."""
        tensors = {name: tensor.detach() for name, tensor in tensors.items()}
        judged = [tensors[decisive]] if decisive else list(tensors.values())
        self._waiting.append((self.trainer.state.global_step, tensors, judged))
        if judged[0].is_cpu or len(self._waiting) >= _PATIENCE:
            self.check()

    def check_weights(self) -> None:
        """Stop unless the weights are finite and give the last batch a finite loss."""
        model = self.trainer.model
        self.watch({f"the weight {name}": weight for name, weight in model.named_parameters()})
        if self.last_inputs is not None:
            with evaluating(model):
                self.watch({"the loss": self.trainer.compute_loss(model, self.last_inputs, num_items_in_batch=1)})
        self.check()

    def check(self) -> None:
        waiting, self._waiting, args = self._waiting, [], self.trainer.args
        if not waiting or torch.stack([t.isfinite().all() for *_, judged in waiting for t in judged]).all():
            return
        step, tensors = next((s, ts) for s, ts, judged in waiting if not all(t.isfinite().all() for t in judged))
        cause = next(f"{name} is {t[~t.isfinite()][0].item()}" for name, t in tensors.items() if not t.isfinite().all())
        *_, checkpoint = None, *checkpoints_in(args.output_dir)
        remedy = "fp16 may overflow, so try bf16. Or else lower" if args.is_fp16 else "Lower"
        raise NonFiniteLossError(
            f"{args.run_name or 'Training'} stopped after {step} steps because the loss or its gradient is not finite: "
            f"{cause}. {remedy} the learning rate ({args.learning_rate:g}) or λ, or check the model that gave it. "
            + (f"The last good checkpoint is {checkpoint}." if checkpoint else "This stage has no checkpoint yet.")
        )


class CollapseGuard(TrainerCallback):
    """Ends a training whose translations have degenerated. It judges from the logs, which a checkpoint keeps."""

    def __init__(self, trainer: Any) -> None:
        self.trainer = trainer

    def on_evaluate(self, args: Any, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        evaluations = [logs for logs in state.log_history if "eval_length_ratio_xy" in logs]
        for direction in self.trainer.model.directions if evaluations and self.trainer.is_in_train else ():
            first, last = (_of(direction.name, evaluations[index]) for index in (0, -1))
            if sign := diagnosis(first, last):
                self.trainer.collapse = (
                    f"{args.run_name or 'Training'} collapsed and was stopped at step {evaluations[-1]['step']}: "
                    f"the {direction.label} translations are {sign}. Lower the stage's learning rate, or raise its "
                    "share of real pairs. `hf-dual semi` has flags for both."
                )
                logger.warning(self.trainer.collapse)
                control.should_training_stop = True

    on_train_begin = on_evaluate


class PlateauGuard(TrainerCallback):
    """Early stopping. Unlike the stock callback it judges from the logs, so a resumed training stops alike.

    `early_stopping_patience` ends a training at once. But much of a training's gain comes as its rate falls, and one
    evaluation's BLEU is noisy. So `plateau_patience` waits until neither that nor the loss improves, and then lowers
    the rate to 0. Evaluations do not compete with those from before the rate last rose, as it does in a finished
    training that is given more steps.
    """

    cooling: tuple[float, float] | None = None  # its first step and its last

    def on_step_begin(self, args: Any, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        if self.cooling:
            start, end = self.cooling
            rates = kwargs["lr_scheduler"].get_last_lr()
            for group, rate in zip(kwargs["optimizer"].param_groups, rates, strict=True):
                group["lr"] = rate * (end - state.global_step) / (end - start)

    def on_evaluate(self, args: Any, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        metric = f"eval_{(args.metric_for_best_model or 'bleu').removeprefix('eval_')}"
        sign, self.cooling = -1 if args.greater_is_better is False else 1, None
        best_score, recent_score, recent_loss = -math.inf, -math.inf, math.inf
        since_score = since_either = before = 0
        rates = {logs["step"]: logs["learning_rate"] for logs in state.log_history if "learning_rate" in logs}
        rises = [step for earlier, step in pairwise(rates) if rates[step] > rates[earlier]]
        for step, logs in {logs["step"]: logs for logs in state.log_history if metric in logs}.items():
            score, loss = sign * logs[metric], logs.get("eval_loss", math.inf)
            if any(before < rise <= step for rise in rises):
                recent_score, recent_loss = -math.inf, math.inf
            since_score = 0 if score > best_score else since_score + 1
            since_either = 0 if score > recent_score or loss < recent_loss else since_either + 1
            best_score, recent_score, recent_loss = (
                max(best_score, score),
                max(recent_score, score),
                min(recent_loss, loss),
            )
            if since_either == (args.plateau_patience or None) and not self.cooling:
                # A rate that has stayed at its peak has all of that gain still to give.
                self.cooling = step, step + max(step - before, math.ceil(args.decay_share % 1 * step))
            before = step
        control.should_training_stop |= since_score >= (args.early_stopping_patience or math.inf)
        control.should_training_stop |= bool(self.cooling and state.global_step >= self.cooling[1])

    on_train_begin = on_evaluate


def _of(way: str, logs: dict[str, float]) -> dict[str, float]:
    return {name.removeprefix("eval_").removesuffix(f"_{way}"): logs[name] for name in logs if name.endswith(way)}
