"""The stages that learn from monolingual text, and their control."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from hf_dual.data import mixing
from hf_dual.data.batching import Example
from hf_dual.errors import InputError
from hf_dual.evaluation.swapped import warn_of_other_language
from hf_dual.models.dropout import set_dropout
from hf_dual.models.pair import DualModel
from hf_dual.models.scorers import Translator
from hf_dual.stages import presets, schedule
from hf_dual.stages.fitting import fit, trainable_copy
from hf_dual.stages.run import Run
from hf_dual.training.arguments import SemiTrainingArguments
from hf_dual.training.semi import SemiTrainer

_ROUND_STEPS = {"game": 20}  # the game's gradient is that of the policy which drew the samples, so they must be fresh


def train_semi(run: Run, pair: DualModel, name: str, **arguments: Any) -> DualModel:
    """A copy of `pair` after training by `--method`. `arguments` replace the flags for this stage alone.

    With `real_share=1` it is a control: as many steps, on the real pairs alone, with the pair's own dropout.
    """
    if not isinstance(run.arguments, SemiTrainingArguments):
        raise InputError("train_semi needs a run from stages.start(argv, monolingual=True).")
    trained = trainable_copy(pair)
    name = run.journal.stage(name, arguments)
    texts = [(rows, reader) for rows, reader in zip(run.corpora.monolingual, (pair.yx, pair.xy), strict=True) if rows]
    if not texts or any(rows is not None and not mixing.sample(rows) for rows in run.corpora.monolingual):
        raise InputError("A monolingual file holds nothing but validation sentences, which are left out.")
    for side, (rows, flag) in enumerate(zip(run.corpora.monolingual, ("--source_mono", "--target_mono"), strict=True)):
        if rows:
            warn_of_other_language(pair, side, mixing.sample(rows), flag)
    sizes = [mixing.size(rows) for rows, _ in texts]
    tokens = [schedule.count_tokens(rows, partial(_as_targets, reader)) for rows, reader in texts]
    if (args := schedule.semi_arguments(run, pair, name, max(tokens), **arguments)) is None:
        return trained
    if args.real_share == args.final_real_share == 1:
        if not (args.lambda_xy or args.lambda_yx or "metric_for_best_model" in run.given):
            trained = trained.with_language_models([])  # they would only take time
    elif run.model.dropout is not None:
        set_dropout([trained.forward_model, trained.backward_model], run.model.dropout)
    elif pair.config.preset:  # the rate that suited a few pairs would only slow the learning from much more text
        rate = presets.dropout(schedule.arch(pair), max(tokens))
        set_dropout([trained.forward_model, trained.backward_model], rate, at_most=True)
    if "sentences_per_round" not in run.given | arguments:
        examples = args.num_middles * (len(texts) if args.method == "game" else 1)
        sentences = args.max_tokens_per_batch * sum(sizes) / sum(tokens) / examples  # in one batch
        steps = min(_ROUND_STEPS.get(args.method, 40), args.max_steps)
        batches = steps * args.world_size * args.gradient_accumulation_steps
        args.sentences_per_round = min(
            math.ceil(batches * min(sentences, args.per_device_train_batch_size)), max(sizes)
        )
    corpora = run.corpora
    trainer = SemiTrainer(
        trained, args, monolingual=corpora.monolingual, train_dataset=corpora.train, eval_dataset=corpora.validation
    )
    fit(run, trainer)
    if trainer.collapse:
        kept = "The best validated weights were kept." if args.load_best_model_at_end else ""
        run.journal.record(notes=[*run.journal.entries.get("notes", []), f"{trainer.collapse} {kept}".strip()])
    return trained.with_language_models(pair.lms)


def _as_targets(translator: Translator, sentences: Sequence[str]) -> list[Example]:
    return [(ids,) for ids in translator.encode_targets(sentences)]
