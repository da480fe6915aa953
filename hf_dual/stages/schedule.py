"""The training arguments of each stage: the user's, over defaults that follow the size of the corpus."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from transformers import EncoderDecoderModel

from hf_dual.data import mixing
from hf_dual.data.batching import Example
from hf_dual.data.mixing import Rows
from hf_dual.errors import InputError
from hf_dual.models.pair import DualModel
from hf_dual.models.scorers import LanguageModel
from hf_dual.stages import presets
from hf_dual.stages.journal import CHECKPOINTS_FOLDER
from hf_dual.stages.run import Run
from hf_dual.training.arguments import DualTrainingArguments

# The generated corpus is learnt long before the number of epochs that real text of its size needs.
_GENERATED_EPOCHS, _GENERATED_LM_EPOCHS = 9, 2
_DUAL_RATE_SHARE = 0.3  # of the warm start's learning rate
_DUAL_STAGE_ONLY = ("max_steps", "num_train_epochs", "learning_rate", "lambda_xy", "lambda_yx")


def count_tokens(rows: Rows, encode: Callable[[Sequence[Any]], list[Example]]) -> float:
    """About how much of the token budget one epoch takes, estimated from a sample."""
    sample = encode(mixing.sample(rows))
    return mixing.size(rows) * sum(max(map(len, example)) for example in sample) / len(sample)


def lm_arguments(run: Run, lm: LanguageModel, text: Rows, name: str) -> DualTrainingArguments | None:
    tokens = count_tokens(text, lm.encode)
    epochs = presets.lm_epochs(tokens) if run.data.train else _GENERATED_LM_EPOCHS
    return _arguments(
        run,
        name,
        tokens,
        steps=_or(run.stages.lm_steps, _steps(run, text, tokens, epochs)),
        learning_rate=_or(run.stages.lm_learning_rate, run.preset.lm_learning_rate),
        label_smoothing_factor=0.0,
        eval_strategy="no",
        save_strategy="no" if run.arguments.save_strategy == "no" else "steps",
        load_best_model_at_end=False,
        metric_for_best_model=None,
    )


def warm_start_arguments(run: Run, pair: DualModel, name: str = "warm_start") -> DualTrainingArguments | None:
    tokens = count_tokens(run.corpora.train, pair.xy.encode)
    steps = (
        _steps(run, run.corpora.train, tokens, (1 - presets.DUAL_SHARE) * _epochs(run, pair, tokens))
        if run.model.from_scratch
        else 0
    )
    return _arguments(
        run,
        name,
        tokens,
        steps=_or(run.stages.warm_start_steps, steps),
        learning_rate=_or(run.stages.warm_start_learning_rate, _learning_rate(run, pair, share=1)),
        lambda_xy=0.0,
        lambda_yx=0.0,
    )


def dual_arguments(run: Run, pair: DualModel, name: str, **overrides: Any) -> DualTrainingArguments | None:
    tokens = count_tokens(run.corpora.train, pair.xy.encode)
    epochs = run.given.get("num_train_epochs", presets.DUAL_SHARE * _epochs(run, pair, tokens))
    given_steps = run.given.get("max_steps", -1)
    own = {
        "steps": given_steps if given_steps >= 0 else _steps(run, run.corpora.train, tokens, epochs),
        "learning_rate": run.given.get("learning_rate", _learning_rate(run, pair, _DUAL_RATE_SHARE)),
        "lambda_xy": run.arguments.lambda_xy,
        "lambda_yx": run.arguments.lambda_yx,
        "data_seed": _or(run.arguments.data_seed, run.arguments.seed) + 1,  # not the warm start's batches again
    }
    return _arguments(run, name, tokens, **own | overrides)


def semi_arguments(run: Run, pair: DualModel, name: str, tokens: float, **overrides: Any) -> Any:
    """`tokens` is the size of the larger monolingual text. Every method gets the same steps, so that they compare."""
    epochs = run.given.get("num_train_epochs", presets.monolingual_epochs(tokens))
    batches = (
        tokens / _tokens_per_batch(run, tokens) / run.arguments.world_size / run.arguments.gradient_accumulation_steps
    )
    given_steps = run.given.get("max_steps", -1)
    steps = given_steps if given_steps >= 0 else math.ceil(epochs * max(1, batches))
    own = {
        "steps": steps,
        "learning_rate": run.given.get("learning_rate", _learning_rate(run, pair, share=1)),
        "lambda_xy": run.arguments.lambda_xy,
        "lambda_yx": run.arguments.lambda_yx,
        "warmup_steps": run.given.get("warmup_steps", min(steps // 20, 4000)),
    }
    return _arguments(run, name, tokens, evaluations=6, **own | overrides)


def _arguments(
    run: Run, name: str, tokens: float, steps: int, evaluations: int = 3, **own: Any
) -> DualTrainingArguments | None:
    """None for a stage of no steps."""
    if steps == 0:
        return None
    interval = max(math.ceil(steps / evaluations), 1500 // evaluations) if steps < 20_000 else 5000
    defaults: dict[str, Any] = {
        "max_tokens_per_batch": _tokens_per_batch(run, tokens),
        "label_smoothing_factor": 0.1,
        "adam_beta2": 0.98,
        "weight_decay": 0.1,
        "warmup_steps": min(steps // 5, 4000),
        "logging_steps": max(1, min(steps // 10, 500)),
        "eval_strategy": "steps",
        "eval_steps": interval,
        "save_steps": min(interval, 1000),
        "save_total_limit": 2,
        "disable_tqdm": False,
        "ddp_find_unused_parameters": not run.model.from_scratch,  # M2M100, for one, drops whole layers
    }
    shared = {key: value for key, value in run.given.items() if key not in _DUAL_STAGE_ONLY}
    if shared.get("load_best_model_at_end"):  # which requires that saves fall on evaluations
        defaults["save_steps"] = shared.get("eval_steps", interval)
    stage: dict[str, Any] = {
        "output_dir": str(run.output_dir / CHECKPOINTS_FOLDER / name),
        "run_name": f"{run.given['run_name']}-{name}" if "run_name" in run.given else name,
        "max_steps": steps,
        "push_to_hub": False,  # the run pushes its final pair alone
    }
    chosen = defaults | shared | stage | own
    keeps_best = "load_best_model_at_end" not in chosen and "no" not in (
        chosen["eval_strategy"],
        chosen.get("save_strategy"),
    )
    if keeps_best:
        chosen.setdefault("metric_for_best_model", "bleu")
    try:
        arguments = type(run.arguments)(**chosen)
    except ValueError as error:
        raise InputError(str(error)) from error
    # Set afterwards, since this trainer saves each new best by itself and so needs no matching intervals.
    arguments.load_best_model_at_end |= keeps_best
    return arguments


def _epochs(run: Run, pair: DualModel, tokens: float) -> float:
    return run.preset.epochs(arch(pair), tokens) if run.data.train else _GENERATED_EPOCHS


def _tokens_per_batch(run: Run, tokens: float) -> int:
    return run.given.get("max_tokens_per_batch", run.preset.tokens_per_batch(tokens))


def _steps(run: Run, rows: Rows, tokens: float, epochs: float) -> int:
    batches = max(
        tokens / _tokens_per_batch(run, tokens), mixing.size(rows) / run.arguments.per_device_train_batch_size
    )
    return math.ceil(epochs * max(1, batches / run.arguments.world_size / run.arguments.gradient_accumulation_steps))


def _learning_rate(run: Run, pair: DualModel, share: float) -> float:
    if pair.config.preset is None:
        return presets.FINE_TUNING_LEARNING_RATE
    return share * run.preset.learning_rate(arch(pair))


def arch(pair: DualModel) -> str:
    return "gru" if isinstance(pair.forward_model, EncoderDecoderModel) else "marian"


def _or(given: Any, default: Any) -> Any:
    return default if given is None else given
