"""The stages that train: the language models, the warm start, the dual stage and the one on monolingual text."""

import logging
import math
from pathlib import Path
from statistics import fmean
from typing import Any

from transformers import PreTrainedTokenizerBase, set_seed

from hf_dual.data import mixing
from hf_dual.dual_model.model import DualModel
from hf_dual.errors import InputError
from hf_dual.evaluation.swapped import refuse_other_language
from hf_dual.models.backbones import LanguageModelSize
from hf_dual.models.scorers import LanguageModel
from hf_dual.plan.merging import given_to
from hf_dual.plan.migration import without_removed
from hf_dual.plan.plan import listed_settings
from hf_dual.stages import pretrained
from hf_dual.stages.fitting import begin, fit, fit_directions, in_folder, own_code, title
from hf_dual.stages.initial import check_sides
from hf_dual.stages.phrases import phrase_tables
from hf_dual.stages.run import Run, stage
from hf_dual.storage.names import WARM_START
from hf_dual.training.dual import DualSeq2SeqTrainer, check_term_is_used, overrides
from hf_dual.training.language_model import LanguageModelTrainer
from hf_dual.training.semi import DualSemiTrainer

logger = logging.getLogger(__name__)


@stage
def with_language_models(run: Run, pair: DualModel, *, trainer_class: Any = LanguageModelTrainer) -> DualModel:
    """Give each language the model that the settings name, or else the one that the model has, or else the planned one.

    Args:
        run: From `start`.
        pair: The dual model, which is not changed.
        trainer_class: What trains a language model.

    Returns:
        A dual model with the same directions and both language models; or with none, if the plan needs none.

    Example:
        >>> model = stages.with_language_models(run, model)
    """
    lms = dict(zip(run.languages, pair.lms, strict=False))
    lms |= pretrained.named_language_models(run.plan.model, run.languages, run.arguments.hub_token)
    are_needed = any(map(run.plan.defaults.needs_language_models, run.plan.stages))
    planned = {lang: run.plan.stages.get(f"lm-{lang}") for lang in run.languages}
    if languages := [lang for lang, arguments in planned.items() if arguments and (arguments.max_steps or are_needed)]:
        tokenizer = pair.xy.tokenizer if pair.config.preset else run.saved_tokenizer()
        lms |= {lang: _language_model(run, lang, tokenizer, trainer_class) for lang in languages}
    return pair.with_language_models([lms[lang] for lang in run.languages] if len(lms) == 2 else [])


@stage
def warm_start(run: Run, pair: DualModel, *, trainer_class: Any = DualSeq2SeqTrainer) -> None:
    """Train both directions on their likelihoods alone. The language models are not run, so there is no gap.

    Args:
        run: From `start`.
        pair: The dual model, which is trained in place.
        trainer_class: A subclass of `DualSeq2SeqTrainer`, or anything that is called like one.

    Example:
        >>> stages.warm_start(run, model)
    """
    planned, is_new = run.plan.stages[WARM_START], run.plan.model.from_scratch
    folder = begin(run, WARM_START, trainer_class, {})
    if planned.max_steps:
        pair.detach_lms()
        run.starting_model = run.starting_model and run.starting_model.trainable_copy()
        fit_directions(run, trainer_class, pair.with_language_models([]), in_folder(run, planned, folder), is_new)
    if is_new and not run.state.record.implied:  # only now do its scores say something, and no later stage has begun
        check_sides(run, pair)


@stage
def train_dual(
    run: Run, pair: DualModel, name: str, *, trainer_class: Any = DualSeq2SeqTrainer, **arguments: Any
) -> DualModel:
    """Train a copy of the dual model as the plan's dual stage says or, under the name "control", as its control does.

    Args:
        run: From `start`.
        pair: The dual model, which is not changed.
        name: The stage's name, under which it logs and resumes.
        trainer_class: A subclass of `DualSeq2SeqTrainer`, or anything that is called like one.
        **arguments: Any of `DualTrainingArguments`, for this stage alone; the trainer's `terms` and `augmentations`;
            and `without`, a list of the parts of the method to turn off.

    Returns:
        The trained copy.

    Example:
        >>> control = stages.train_dual(run, model, "control")
    """
    trained, args, parts = _begun(run, pair, "control" if name == "control" else "dual", name, trainer_class, arguments)
    if args.max_steps:
        if args.phrase_share:
            term = "had the duality term too" if args.has_duality_term else "had no duality term (λ = 0)"
            run.state.note(
                f"In the stage {title(args, Path(args.output_dir).name)}, {args.phrase_share:.0%} of the sentence "
                f"pairs were made from phrases of the real ones, and the loss {term}."
            )
        fit_directions(run, trainer_class, trained, args, **parts)
    return trained


@stage
def train_semi(
    run: Run, pair: DualModel, name: str, *, trainer_class: Any = DualSemiTrainer, **arguments: Any
) -> DualModel:
    """Train a copy of the model on monolingual text or, under a name that ends in "control", on the real pairs alone.

    Args:
        run: From `start(monolingual=True)`, or one with `--round_trip`.
        pair: The dual model, which is not changed.
        name: The stage's name, under which it logs and resumes.
        trainer_class: A subclass of `DualSemiTrainer`, or anything that is called like one.
        **arguments: As for `train_dual`, with any of `DualSemiArguments`.

    Returns:
        The trained copy.

    Example:
        >>> text = {"train": pairs, "validation": pairs, "source_mono": "mono.en"}
        >>> run = stages.start(monolingual=True, init_from="runs/en-de", output_dir="my-semi", **text)
        >>> better = stages.train_semi(run, stages.initial_pair(run), "game", method="game", max_steps=2)
    """
    if not run.plan.monolingual:
        raise InputError("train_semi needs a run from stages.start(argv, monolingual=True).")
    for rows, direction in zip(run.corpora.monolingual, pair.directions, strict=True):
        if rows is not None and name not in run.state.record.stages:
            refuse_other_language(pair, direction, mixing.sample(rows))
    planned = "monolingual_control" if name.endswith("control") else "monolingual"
    trained, args, parts = _begun(run, pair, planned, name, trainer_class, arguments)
    if not args.max_steps:
        return trained
    method, is_parallel_alone = run.methods[trained], args.real_share == args.final_real_share == 1
    if is_parallel_alone and not (args.has_duality_term or parts or "metric_for_best_model" in run.plan.entries):
        trained = trained.with_language_models([])  # they would only take time
    if args.table_teaches and args.method == "round-trip" and not is_parallel_alone:
        parts["phrase_tables"] = phrase_tables(run, pair)
    fit_directions(run, trainer_class, trained, args, monolingual=run.corpora.monolingual, **parts)
    run.methods[trained := trained.with_language_models(pair.lms)] = method
    return trained


def _begun(
    run: Run, model: DualModel, planned: str, name: str, trainer_class: Any, keywords: dict[str, Any]
) -> tuple[DualModel, Any, dict[str, Any]]:
    """The copy of the model that a stage trains, the stage's arguments, and its own terms and augmentations."""
    kind, keywords = getattr(trainer_class, "func", trainer_class), without_removed(keywords, run.state.continues)
    parts = {key: keywords.pop(key) for key in ("terms", "augmentations") if keywords.get(key) is not None}
    own = [part for some in parts.values() for part in some]
    arguments = run.plan.stage(planned, keywords)  # a mistake shows before the stage is recorded
    if not (planned.endswith("control") or name in run.state.record.stages):
        check_term_is_used(kind, arguments.has_duality_term)
    folder, trained = begin(run, name, trainer_class, keywords, own), model.trainable_copy()
    if folder not in run.state.record.implied:
        # A loss of one's own may need exact log-probabilities.
        is_exact = overrides(kind, "compute_loss") or parts.get("terms")
        is_exact = is_exact and "vocabulary_share" not in given_to(planned, run.plan.defaults.flags)
        run.state.update(implied=run.state.record.implied | {folder: {"vocabulary_share": 1.0} if is_exact else {}})
    arguments = run.plan.stage(planned, without_removed(run.state.record.implied[folder]) | keywords)
    named = {key for own in (keywords, *run.plan.entries["stages"]) for key in own if hasattr(arguments, key)}
    settings = listed_settings(arguments) | {key: getattr(arguments, key) for key in sorted(named)}
    run.methods[trained] = [*run.methods.get(model, []), settings | own_code(trainer_class, own)]
    return trained, in_folder(run, arguments, folder), parts


def _language_model(run: Run, lang: str, tokenizer: PreTrainedTokenizerBase, trainer_class: Any) -> LanguageModel:
    side, folder = run.languages.index(lang), begin(run, f"lm-{lang}", trainer_class, {})
    planned = in_folder(run, run.plan.stages[f"lm-{lang}"], folder)
    set_seed(run.arguments.seed)
    size = LanguageModelSize(planned.width, planned.heads, planned.layers)
    lm = LanguageModel(size.build(tokenizer, planned.dropout or 0.0), tokenizer)
    if planned.max_steps:
        fit(run, trainer_class(lm, planned, train_dataset=run.corpora.texts[side]))
    if scores := [
        score for score in lm.score([pair[side] for pair in run.corpora.validation]) if not math.isnan(score)
    ]:
        logger.info(f"{folder}: a validation sentence has a mean log-probability of {fmean(scores):.1f}.")
    return lm
