"""The training arguments of each stage: the user's, over defaults that follow the size of the corpus."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from transformers import EncoderDecoderModel

from hf_dual.data import mixing
from hf_dual.data.mixing import Rows
from hf_dual.errors import InputError
from hf_dual.models.pair import DualModel
from hf_dual.models.scorers import Example, LanguageModel
from hf_dual.stages import presets
from hf_dual.stages.run import Run
from hf_dual.stages.setup.checks import IN_SEMI, WITH_LMS
from hf_dual.stages.setup.protection import CHECKPOINTS_FOLDER
from hf_dual.stages.updates import Update, plan_update
from hf_dual.training.arguments import LAMBDAS, DualSemiArguments, DualTrainingArguments

# The generated corpus is learnt long before the number of epochs that real text of its size needs.
_GENERATED_EPOCHS, _GENERATED_LM_EPOCHS = 9, 2
_MUTUAL = "phrase_share", "attention_agreement"  # what a control goes without, besides λ
_DUAL_STAGE_ONLY = ("max_steps", "num_train_epochs", "learning_rate", *_MUTUAL, *LAMBDAS)


def semi_run(run: Run) -> Run:
    """A run with `--round_trip` as `semi` would see it: without the flags of the dual stage, but with its loss."""
    if not run.stages.round_trip:
        return run
    kept = {*LAMBDAS, "phrase_share"}
    given = {name: value for name, value in run.given.items() if name in kept or name not in _DUAL_STAGE_ONLY}
    given |= {} if run.stages.round_trip_steps is None else {"max_steps": run.stages.round_trip_steps}
    return replace(run, given=given, arguments=DualSemiArguments(**given))


def count_tokens(rows: Rows, encode: Callable[[Sequence[Any]], list[Example]]) -> float:
    """About how much of the token budget one epoch takes, estimated from a sample."""
    sample = encode(mixing.sample(rows))
    return mixing.size(rows) * sum(max(map(len, example)) for example in sample) / len(sample)


def monolingual_tokens(run: Run, pair: DualModel) -> list[float]:
    """Of each monolingual text that the run has."""
    tokens = []
    for rows, back in zip(run.corpora.monolingual, pair.directions[::-1], strict=True):
        if rows is None:
            continue
        if not (sample := mixing.sample(rows)):
            raise InputError("A monolingual file holds nothing but validation sentences, which are left out.")
        tokens.append(mixing.size(rows) * sum(map(len, back.encode_targets(sample))) / len(sample))
    return tokens


def languages_to_model(run: Run, pair: DualModel) -> list[str]:
    """Those for which the run has to train a language model."""
    is_game = getattr(run.arguments, "method", None) == "game"
    stages, only_read = run.stages, not (run.stages.round_trip or isinstance(run.arguments, DualSemiArguments))
    is_wanted = (
        pair.config.preset or stages.lm_steps or stages.retrain_lms or run.model.source_lm or run.model.target_lm
    )
    is_wanted = is_wanted or (only_read and any(rows is not None for rows in run.corpora.monolingual))
    is_needed = run.arguments.lambda_xy or run.arguments.lambda_yx or is_game
    if not is_needed and (stages.lm_steps == 0 or not is_wanted):
        return []
    named = zip(run.languages, (run.model.source_lm, run.model.target_lm), strict=True)
    return [lang for lang, name in named if not name and (run.stages.retrain_lms or not pair.lms)]


def lm_arguments(run: Run, lm: LanguageModel, text: Rows, name: str) -> DualTrainingArguments | None:
    update = plan_update(run, count_tokens(text, lm.encode), mixing.size(text), [lm])
    epochs = presets.lm_epochs(update.text_tokens) if run.data.train else _GENERATED_LM_EPOCHS
    own: dict[str, Any] = {"eval_strategy": "no", "load_best_model_at_end": False, "metric_for_best_model": None}
    own |= {"label_smoothing_factor": 0.0, "save_strategy": "no" if run.arguments.save_strategy == "no" else "steps"}
    own["learning_rate"] = _or(run.stages.lm_learning_rate, run.preset.lm_learning_rate)
    return _arguments(run, name, update, _or(run.stages.lm_steps, update.steps(epochs * _budget(run))), own)


def warm_start_arguments(run: Run, pair: DualModel, name: str = "warm_start") -> DualTrainingArguments | None:
    update, epochs = _on_pairs(run, pair.with_language_models([]), {})
    share = (1 - run.recipe.dual_share) * run.model.from_scratch
    steps, own = _or(run.stages.warm_start_steps, update.steps(share * epochs)), _optimiser(run, pair)
    own["learning_rate"] = _or(run.stages.warm_start_learning_rate, own["learning_rate"])
    own |= dict.fromkeys(LAMBDAS, 0.0)
    if run.given.get("metric_for_best_model", "").removeprefix("eval_") in (*WITH_LMS, *IN_SEMI):  # not measured here
        own |= {"metric_for_best_model": "bleu", "greater_is_better": True}
    return _arguments(run, name, update, steps, own)


def dual_arguments(
    run: Run, pair: DualModel, name: str, has_own_loss: bool = False, /, **overrides: Any
) -> DualTrainingArguments | None:
    (update, epochs), recipe = _on_pairs(run, pair, overrides), run.recipe
    steps = _main_steps(run, overrides, update, recipe.dual_share * epochs)
    optimiser = _optimiser(run, pair, recipe.dual_rate_share)
    own = _main_settings(run, optimiser, steps // recipe.dual_warmup_parts)
    own["data_seed"] = _or(run.arguments.data_seed, run.arguments.seed) + 1  # not the warm start's batches again
    own |= _mutual_settings(run, overrides, has_own_loss, may_agree=steps >= presets.AGREEMENT_STEPS)
    return _arguments(run, name, update, steps, own | overrides)


def semi_arguments(
    run: Run, pair: DualModel, name: str, tokens: float, has_own_loss: bool = False, /, **overrides: Any
) -> Any:
    """`tokens` is the size of the larger monolingual text. Every method gets the same steps, so that they compare."""
    update = plan_update(run, tokens, 0, pair.scorers, overrides)
    steps = _main_steps(run, overrides, update, presets.monolingual_epochs(tokens) * _budget(run))
    own = _main_settings(run, _optimiser(run, pair), steps // 20) | _mutual_settings(run, overrides, has_own_loss)
    return _arguments(run, name, update, steps, own | overrides, evaluations=6)


def _on_pairs(run: Run, pair: DualModel, overrides: dict[str, Any]) -> tuple[Update, float]:
    """The update, and the epochs of the warm start and the dual stage together."""
    tokens = count_tokens(run.corpora.train, pair.xy.encode)
    update = plan_update(run, tokens, mixing.size(run.corpora.train), pair.scorers, overrides)
    epochs = run.recipe.length * run.preset.epochs(arch(pair), tokens) if run.data.train else _GENERATED_EPOCHS
    return update, _budget(run) * epochs


def _budget(run: Run) -> float:
    return run.stages.budget or 1


def _optimiser(run: Run, pair: DualModel, rate_share: float = 1) -> dict[str, Any]:
    """The share is that of the learning rate of models that were built here."""
    muon_rate = run.recipe.muon_learning_rate
    muon = run.given.get("muon", muon_rate is not None and "optim" not in run.given and not run.arguments.is_sharded)
    rate = rate_share * (muon_rate if muon and muon_rate else run.preset.learning_rate(arch(pair)))
    rate = rate if pair.config.preset else presets.FINE_TUNING_LEARNING_RATE
    has_adapters = all(direction.adapter is not None for direction in pair.directions)
    return {"muon": muon, "learning_rate": presets.ADAPTER_LEARNING_RATE if has_adapters else rate}


def _main_settings(run: Run, optimiser: dict[str, Any], warmup: int) -> dict[str, Any]:
    defaults = optimiser | {"warmup_steps": min(warmup, 4000)}
    return {name: run.given.get(name, value) for name, value in defaults.items()}


def _mutual_settings(
    run: Run, overrides: dict[str, Any], has_own_loss: bool, may_agree: bool = False
) -> dict[str, float]:
    """How the directions help each other: λ, phrases and attention agreement.

    A stage that sets its own λ, as a control does, gets neither of the others unless it asks for them too. Otherwise
    the recipe's phrases replace the duality term, unless the stage `has_own_loss`, which may change that term.
    """
    flags = {name: getattr(run.arguments, name) for name in (*LAMBDAS, *_MUTUAL)}
    if LAMBDAS & overrides.keys():
        return flags | dict.fromkeys(_MUTUAL, 0.0)
    if has_own_loss or not run.recipe.phrase_share:
        return flags
    names = _MUTUAL if may_agree else ["phrase_share"]
    return (
        flags | dict.fromkeys(LAMBDAS, 0.0) | {name: run.given.get(name, getattr(run.recipe, name)) for name in names}
    )


def _main_steps(run: Run, overrides: dict[str, Any], update: Update, epochs: float) -> int:
    """A recipe's own steps or epochs come before the flags', and those before the default `epochs`."""
    for given in (overrides, run.given):
        if given.get("max_steps", -1) >= 0:
            return given["max_steps"]
        if "num_train_epochs" in given:
            return update.steps(given["num_train_epochs"])
    return update.steps(epochs)


def _arguments(
    run: Run, name: str, update: Update, steps: int, own: dict[str, Any], evaluations: int = 3
) -> DualTrainingArguments | None:
    """None for a stage of no steps."""
    if steps == 0:
        return None
    interval = max(math.ceil(steps / evaluations), 1500 // evaluations) if steps < 20_000 else 5000
    if patience := run.arguments.early_stopping_patience:  # often enough for it to run out
        interval = min(interval, math.ceil(steps / (4 * patience)))
    defaults: dict[str, Any] = {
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
    if run.state.entries.get("bf16"):
        defaults |= {"bf16": True, "use_cpu": run.arguments.device.type == "cpu"}
    shared = {key: value for key, value in run.given.items() if key not in _DUAL_STAGE_ONLY}
    if shared.get("load_best_model_at_end"):  # which requires that saves fall on evaluations
        defaults["save_steps"] = shared.get("eval_steps", interval)
    chosen: dict[str, Any] = defaults | shared | {"push_to_hub": False}  # the run pushes its final pair alone
    chosen["output_dir"] = str(run.output_dir / CHECKPOINTS_FOLDER / name)
    chosen["run_name"] = f"{run.given['run_name']}-{name}" if "run_name" in run.given else name
    chosen |= own | {"max_steps": steps} | update.arguments(run.arguments.world_size)
    strategies = chosen["eval_strategy"], chosen.get("save_strategy")
    if keeps_best := "load_best_model_at_end" not in chosen and "no" not in strategies:
        chosen.setdefault("metric_for_best_model", run.arguments.deciding_metric)
    try:
        arguments = type(run.arguments)(**chosen)
    except ValueError as error:
        raise InputError(str(error)) from error
    # Set afterwards, since this trainer saves at each evaluation and so needs no matching intervals.
    arguments.load_best_model_at_end |= keeps_best
    return arguments


def arch(pair: DualModel) -> str:
    return "gru" if isinstance(pair.forward_model, EncoderDecoderModel) else "marian"


def _or(given: Any, default: Any) -> Any:
    return default if given is None else given
