"""The stages that learn from monolingual text, and their control."""

import math
from typing import Any

from hf_dual.aliases import renamed
from hf_dual.data import mixing
from hf_dual.errors import InputError
from hf_dual.evaluation.swapped import warn_of_other_language
from hf_dual.models.dropout import set_dropout
from hf_dual.models.pair import DualModel
from hf_dual.stages import presets, schedule
from hf_dual.stages.fitting import fit_pair, own_code, trainer_setting
from hf_dual.stages.run import Run, stage
from hf_dual.training.arguments import DualSemiArguments
from hf_dual.training.semi import DualSemiTrainer

# The steps of a generation batch. The game's gradient is that of the policy which drew the samples, so it has fewer.
_STEPS = {"game": 20}


@stage
def train_semi(
    run: Run, pair: DualModel, name: str, *, trainer_class: Any = DualSemiTrainer, **arguments: Any
) -> DualModel:
    """Train a copy of the pair on monolingual text.

    With `real_share=1` it is a control: as many steps, on the real pairs alone, with the pair's own dropout.

    Args:
        run: From `start(monolingual=True)`, or one with `--round_trip`.
        pair: The pair, which is not changed.
        name: The stage's name, under which it logs and resumes.
        trainer_class: A subclass of `DualSemiTrainer`, or anything that is called like one.
        **arguments: Any `DualSemiArguments`, in place of the run's for this stage alone.

    Returns:
        The trained copy.

    Example:
        >>> text = {"train": pairs, "validation": pairs, "source_mono": "mono.en"}
        >>> run = stages.start(monolingual=True, init_from="runs/en-de", output_dir="my-semi", **text)
        >>> better = stages.train_semi(run, stages.initial_pair(run), "game", method="game", max_steps=2)
    """
    if not isinstance((run := schedule.semi_run(run)).arguments, DualSemiArguments):
        raise InputError("train_semi needs a run from stages.start(argv, monolingual=True).")
    trained, arguments = pair.trainable_copy(), renamed(arguments)
    name = run.state.stage(
        name, arguments | (own_trainer := trainer_setting(trainer_class)), own_code(run, trainer_class)
    )
    tokens, sizes = schedule.monolingual_tokens(run, pair), []
    for rows, direction in zip(run.corpora.monolingual, pair.directions, strict=True):
        if rows is not None:
            warn_of_other_language(pair, direction, mixing.sample(rows))
            sizes.append(mixing.size(rows))
    if (args := schedule.semi_arguments(run, pair, name, max(tokens), bool(own_trainer), **arguments)) is None:
        return trained
    if args.real_share == args.final_real_share == 1:
        if not (args.lambda_xy or args.lambda_yx or "metric_for_best_model" in run.given):
            trained = trained.with_language_models([])  # they would only take time
    elif run.model.dropout is not None:
        set_dropout([trained.forward_model, trained.backward_model], run.model.dropout)
    elif pair.config.preset:  # the rate that suited a few pairs would only slow the learning from much more text
        rate = presets.dropout(schedule.arch(pair), max(tokens))
        set_dropout([trained.forward_model, trained.backward_model], rate, at_most=True)
    if "generation_batch_size" not in run.given | arguments:
        examples = args.num_samples * (len(sizes) if args.method == "game" else 1)
        sentences = args.max_tokens_per_batch * sum(sizes) / sum(tokens) / examples  # in one batch
        steps = min(_STEPS.get(args.method, 40), args.max_steps)
        batches = steps * args.world_size * args.gradient_accumulation_steps
        args.generation_batch_size = min(
            math.ceil(batches * min(sentences, args.per_device_train_batch_size)), max(sizes)
        )
    fit_pair(run, trainer_class, trained, args, monolingual=run.corpora.monolingual)
    return trained.with_language_models(pair.lms)
