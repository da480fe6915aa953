"""Training arguments that transformers would refuse only once a stage has begun, perhaps hours into a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from torch import nn
from transformers import Trainer, get_scheduler
from transformers.integrations import INTEGRATION_TO_CALLBACK, get_reporting_integration_callbacks

from hf_dual.errors import InputError, first_line
from hf_dual.training.arguments import WITHOUT_EFFECT, DualSemiArguments, DualTrainingArguments

# What evaluations measure: always, with language models, and on monolingual text.
ALWAYS = ("bleu", "bleu_xy", "bleu_yx", "chrf_xy", "chrf_yx", "loss", "log_p_y_given_x", "log_p_x_given_y", "runtime")
WITH_LMS = ("log_p_x", "log_p_y", "gap", "gap_squared")
_EACH_WAY = ("round_trip_bleu", "length_ratio", "repetition", "distinct", "copied")
IN_SEMI = tuple(f"{name}_{way}" for name in _EACH_WAY for way in ("xy", "yx"))


_PACKAGES = {"azure_ml": ("azureml",), "flyte": ("flytekit",), "tensorboard": ("tensorboard", "tensorboardX")}
_NOT_IN_A_RECIPE = {
    "resume_from_checkpoint": "the same command goes on by itself, and --init_from starts a run from a checkpoint",
    "hub_strategy": "a run pushes its finished pair alone",
    "fsdp_config": "the trainer shards layer by layer, with settings of its own",
    **dict.fromkeys(("do_train", "do_eval", "do_predict"), "a run always trains, validates and tests"),
}


def check_given(given: dict[str, Any]) -> None:
    """A flag works, or else it is refused."""
    reasons = {name: reason for reason, names in WITHOUT_EFFECT.items() for name in names} | _NOT_IN_A_RECIPE
    for name, value in given.items():
        if name in reasons and not (name.startswith("do_") and value):
            raise InputError(f"Leave out --{name}. It would have no effect, since {reasons[name]}.")


def check_arguments(args: DualTrainingArguments, has_own_metrics: bool) -> None:
    metrics = ALWAYS + WITH_LMS + IN_SEMI * isinstance(args, DualSemiArguments)
    metrics += tuple(name for measure in args.measures for name in measure.logged_names)
    if (metric := args.metric_for_best_model) and metric.removeprefix("eval_") not in metrics and not has_own_metrics:
        remedy = f"Choose one of {', '.join(metrics)}, or give stages.start a compute_metrics."
        raise InputError(f"--metric_for_best_model {metric} is not measured. {remedy}")
    for reporter in args.report_to:
        packages = _PACKAGES.get(reporter, (reporter,))
        if reporter in INTEGRATION_TO_CALLBACK and not any(map(find_spec, packages)):
            raise InputError(
                f"--report_to {reporter} needs the package {packages[0]}. Install it, or leave the flag out."
            )
        with _trying(f"--report_to {reporter}"):
            for callback in get_reporting_integration_callbacks([reporter]):
                if reporter != "codecarbon":  # whose constructor starts to track
                    callback()
    if args.optim_target_modules:  # such an optimiser can be made for the real model alone
        return
    with _trying(f"--optim {args.optim.value}, with these settings,"):
        kind, options = Trainer.get_optimizer_cls_and_kwargs(args, model := nn.Linear(2, 2))
        optimizer = kind(options.pop("model", None) or model.parameters(), **options)
    with _trying(f"--lr_scheduler_type {args.lr_scheduler_type.value}", "Its settings go in --lr_scheduler_kwargs."):
        get_scheduler(args.lr_scheduler_type, optimizer, 1, 10**6, args.lr_scheduler_kwargs)


@contextmanager
def _trying(flag: str, remedy: str = "") -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each integration refuses in its own way
        raise InputError(f"{flag} cannot be used: {first_line(error)} {remedy}".strip()) from error
