"""The stages that train: the language models, the warm start, the dual stage and the one on monolingual text."""

import logging
import math
from dataclasses import asdict
from statistics import fmean
from typing import Any

from transformers import PreTrainedTokenizerBase, set_seed

from hf_dual.data import mixing
from hf_dual.errors import InputError
from hf_dual.evaluation.swapped import refuse_other_language
from hf_dual.models.backbones import LanguageModelSize
from hf_dual.models.pair import DualModel
from hf_dual.models.scorers import LanguageModel
from hf_dual.plan.planner import needs_lms
from hf_dual.plan.stages import LanguageModelStage, MonolingualStage
from hf_dual.saving.names import WARM_START
from hf_dual.stages import pretrained
from hf_dual.stages.arguments import title, training_arguments
from hf_dual.stages.fitting import begin, fit, fit_pair, is_baseline, own_trainer
from hf_dual.stages.initial import check_sides, saved_tokenizer
from hf_dual.stages.run import Run, stage
from hf_dual.stages.words import phrase_tables
from hf_dual.training.arguments import AGREEMENT_START
from hf_dual.training.dual import DualSeq2SeqTrainer, check_term_is_used, overrides
from hf_dual.training.language_model import LanguageModelTrainer
from hf_dual.training.semi import DualSemiTrainer

logger = logging.getLogger(__name__)


@stage
def with_language_models(run: Run, pair: DualModel, *, trainer_class: Any = LanguageModelTrainer) -> DualModel:
    """Give each language the model that the settings name, or else the one that the pair has, or else the planned one.

    Args:
        run: From `start`.
        pair: The pair, which is not changed.
        trainer_class: What trains a language model.

    Returns:
        A pair with the same directions and both language models; or with none, if the plan needs none.

    Example:
        >>> pair = stages.with_language_models(run, pair)
    """
    lms = dict(zip(run.languages, pair.lms, strict=False))
    lms |= pretrained.named_language_models(run.flags.model, run.languages, run.arguments.hub_token)
    planned = {lang: run.plan.stage(f"lm-{lang}") for lang in run.languages}
    planned = {lang: one for lang, one in planned.items() if one and (one.max_steps or needs_lms(run.plan.stages))}
    if planned:
        tokenizer = pair.xy.tokenizer if pair.config.preset else saved_tokenizer(run)
        lms |= {lang: _language_model(run, lang, one, tokenizer, trainer_class) for lang, one in planned.items()}
    return pair.with_language_models([lms[lang] for lang in run.languages] if len(lms) == 2 else [])


@stage
def warm_start(run: Run, pair: DualModel, *, trainer_class: Any = DualSeq2SeqTrainer) -> None:
    """Train both directions on their likelihoods alone. The language models are not run, so there is no gap.

    Args:
        run: From `start`.
        pair: The pair, which is trained in place.
        trainer_class: A subclass of `DualSeq2SeqTrainer`, or anything that is called like one.

    Example:
        >>> stages.warm_start(run, pair)
    """
    planned, is_new = run.plan.stage(WARM_START), run.flags.model.from_scratch
    arguments = training_arguments(run, planned, begin(run, WARM_START, trainer_class, {}), pair.scorers)
    if arguments:
        pair.detach_lms()
        run.starting_pair = run.starting_pair and run.starting_pair.trainable_copy()
        fit_pair(run, planned, trainer_class, pair.with_language_models([]), arguments, is_untrained=is_new)
    if is_new and not run.state.record.former:  # only now do its scores say something
        check_sides(run, pair)


@stage
def train_dual(
    run: Run, pair: DualModel, name: str, *, trainer_class: Any = DualSeq2SeqTrainer, **arguments: Any
) -> DualModel:
    """Train a copy of the pair as the plan's dual stage says or, under the name "control", as its control does.

    Args:
        run: From `start`.
        pair: The pair, which is not changed.
        name: The stage's name, under which it logs and resumes.
        trainer_class: A subclass of `DualSeq2SeqTrainer`, or anything that is called like one.
        **arguments: Any `DualTrainingArguments`, or `dropout`. Each changes its own setting, for this stage alone.

    Returns:
        The trained copy.

    Example:
        >>> control = stages.train_dual(run, pair, "control")
    """
    planned = run.plan.stage("control") or run.planner.control() if name == "control" else run.plan.dual
    planned, folder, trained = _begun(run, pair, planned or run.planner.dual(), name, trainer_class, arguments)
    if not (args := training_arguments(run, planned, folder, pair.scorers, arguments)):
        return trained
    if planned.phrase_share:
        term = "had the duality term too" if planned.has_duality_term else "had no duality term (λ = 0)"
        run.state.note(
            f"In the stage {title(planned, folder)}, {planned.phrase_share:.0%} of the pairs were made from phrases "
            f"of the real ones, and the loss {term}."
        )
    if planned.agreement:
        run.state.note(f"After {AGREEMENT_START} of that stage, the directions' attention was trained to agree.")
    fit_pair(run, planned, trainer_class, trained, args)
    return trained


@stage
def train_semi(
    run: Run, pair: DualModel, name: str, *, trainer_class: Any = DualSemiTrainer, **arguments: Any
) -> DualModel:
    """Train a copy of the pair on monolingual text or, under a name that ends in "control", on the real pairs alone.

    Args:
        run: From `start(monolingual=True)`, or one with `--round_trip`.
        pair: The pair, which is not changed.
        name: The stage's name, under which it logs and resumes.
        trainer_class: A subclass of `DualSemiTrainer`, or anything that is called like one.
        **arguments: Any `DualSemiArguments`, or `dropout`. Each changes its own setting, for this stage alone.

    Returns:
        The trained copy.

    Example:
        >>> text = {"train": pairs, "validation": pairs, "source_mono": "mono.en"}
        >>> run = stages.start(monolingual=True, init_from="runs/en-de", output_dir="my-semi", **text)
        >>> better = stages.train_semi(run, stages.initial_pair(run), "game", method="game", max_steps=2)
    """
    if not (planned := run.plan.monolingual):
        raise InputError("train_semi needs a run from stages.start(argv, monolingual=True).")
    if name.endswith("control"):
        planned = run.plan.stage("monolingual_control") or run.planner.monolingual_control()
    planned, folder, trained = _begun(run, pair, planned, name, trainer_class, arguments)
    for rows, direction in zip(run.corpora.monolingual, pair.directions, strict=True):
        if rows is not None and run.has_todays_rules:
            refuse_other_language(pair, direction, mixing.sample(rows))
    if not (args := training_arguments(run, planned, folder, pair.scorers, arguments)):
        return trained

    method, is_on_pairs_alone = run.methods[trained], planned.real_share == planned.final_real_share == 1
    if is_on_pairs_alone and not (planned.has_duality_term or "metric_for_best_model" in run.flags.training):
        trained = trained.with_language_models([])  # they would only take time
    if "generation_batch_size" not in run.flags.training | arguments:
        args.generation_batch_size = _generation_batch_size(run, planned, args)
    data: dict[str, Any] = {"monolingual": run.corpora.monolingual}
    if planned.table_teaches and planned.method == "round-trip" and not is_on_pairs_alone:
        data["phrase_tables"] = phrase_tables(run, pair)
    fit_pair(run, planned, trainer_class, trained, args, **data)
    run.methods[trained := trained.with_language_models(pair.lms)] = method
    return trained


def _begun(
    run: Run, pair: DualModel, planned: Any, name: str, trainer_class: Any, keywords: dict[str, Any]
) -> tuple[Any, str, DualModel]:
    """The stage as it will run, its folder, and the copy of the pair that it trains."""
    kind, implied = getattr(trainer_class, "func", trainer_class), {}
    if overrides(kind, "compute_loss") and "vocabulary_share" not in run.flags.training and run.has_todays_rules:
        implied = {"vocabulary_share": 1.0}  # a loss of one's own may need exact log-probabilities
    if run.has_todays_rules and not is_baseline(planned):  # before the stage is recorded
        check_term_is_used(kind, run.planner.changed(planned, keywords).has_duality_term)
    folder, trained = begin(run, name, trainer_class, keywords), pair.trainable_copy()
    if former := run.state.record.former:
        implied = former["stages"].get(folder, {})
    planned = run.planner.changed(planned, implied | keywords)
    run.methods[trained] = [*run.methods.get(pair, []), asdict(planned) | keywords | own_trainer(trainer_class)]
    return planned, folder, trained


def _generation_batch_size(run: Run, planned: MonolingualStage, args: Any) -> int:
    sizes, tokens = zip(*run.facts.monolingual, strict=True)
    examples = planned.num_samples * (len(sizes) if planned.method == "game" else 1)
    sentences = args.max_tokens_per_batch * sum(sizes) / sum(tokens) / examples  # in one batch
    batches = min(planned.generation_steps, args.max_steps) * args.world_size * args.gradient_accumulation_steps
    return min(math.ceil(batches * min(sentences, args.per_device_train_batch_size)), max(sizes))


def _language_model(
    run: Run, lang: str, planned: LanguageModelStage, tokenizer: PreTrainedTokenizerBase, trainer_class: Any
) -> LanguageModel:
    side, folder = run.languages.index(lang), begin(run, planned.name, trainer_class, {})
    set_seed(run.arguments.seed)
    size = LanguageModelSize(planned.width, planned.heads, planned.layers)
    lm = LanguageModel(size.build(tokenizer, planned.dropout or 0.0), tokenizer)
    if arguments := training_arguments(run, planned, folder, [lm]):
        fit(run, planned, trainer_class(lm, arguments, train_dataset=run.corpora.texts[side]))
    if scores := [one for one in lm.score([pair[side] for pair in run.corpora.validation]) if not math.isnan(one)]:
        logger.info(f"{folder}: a validation sentence has a mean log-probability of {fmean(scores):.1f}.")
    return lm
