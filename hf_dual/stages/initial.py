"""The dual model that a run starts from: existing models, or new ones."""

import logging
from dataclasses import asdict
from functools import partial
from typing import Any

from transformers import set_seed

from hf_dual.data.conventions import Conventions
from hf_dual.dual_model.model import DualModel
from hf_dual.evaluation.swapped import refuse_swapped_sides
from hf_dual.models.priming import prime
from hf_dual.runtime.processes import on_main_process
from hf_dual.stages.inputs import some_sentences
from hf_dual.stages.precision import choose_precision
from hf_dual.stages.run import Run, stage
from hf_dual.storage.names import WARM_START
from hf_dual.training.preparation import check_precision

logger = logging.getLogger(__name__)

_PRIMING_SENTENCES = 50_000  # of each language, at most


@stage
def initial_pair(run: Run) -> DualModel:
    """Open the models that the run's settings name, or else build two untrained ones.

    Unless the settings give a precision, this also chooses bf16 for the run where that suits it.

    Args:
        run: From `start`.

    Returns:
        The dual model that the run starts from, on its device.

    Example:
        >>> model = stages.initial_pair(run)
    """
    settings = run.plan.model
    pair = _new_model(run) if settings.from_scratch else run.inputs.take_existing_model()
    check_precision(pair, run.arguments.is_fp16)
    settings.describe(pair.config)
    pair = pair if hasattr(pair, "hf_device_map") else pair.to(run.arguments.device)
    if not settings.from_scratch:
        run.starting_model = pair.with_language_models(pair.lms)
        for name in ("inference_weights", "table_weights"):  # until `tune` has judged them with the trained weights
            setattr(pair.config, name, {})
        if not run.state.continues:
            check_sides(run, pair)
    pair.config.conventions = _conventions(run, pair)
    choose_precision(run, pair)
    return pair


def _conventions(run: Run, model: DualModel) -> dict[str, Any]:
    """An update's few sentences say less about a language than the dual model's own did."""
    found = {}
    for lang, sentences in zip(run.languages, zip(*run.corpora.sample, strict=True), strict=True):
        new, old = Conventions.of(sentences), model.conventions(lang)
        if not run.plan.model.from_scratch:
            new = old.with_lengths_of(new) if run.statistics.is_update else new.with_lengths_of(old)
        found[lang] = asdict(new)
    return found


def check_sides(run: Run, model: DualModel) -> None:
    sets = {"the validation set": run.corpora.validation, "the test set": run.corpora.test or []}
    for name, pairs in (run.corpora.samples | sets).items():
        refuse_swapped_sides(model, pairs, name)


def _new_model(run: Run) -> DualModel:
    tokenizer, settings, dropout = run.saved_tokenizer(), run.plan.model, run.plan.stages[WARM_START].dropout or 0.0
    set_seed(run.arguments.seed)
    model = run.inputs.untrained_model(settings, tokenizer, dropout)
    model.config.preset = settings.preset
    if any(planned.tie_directions for planned in run.plan.stages.values()):
        model.backward_model.load_state_dict(model.forward_model.state_dict())
    if settings.prime_weights:
        for direction, text in zip(model.directions, run.corpora.texts[::-1], strict=True):
            prime(direction, on_main_process(partial(list, some_sentences(text, _PRIMING_SENTENCES))))
    logger.info(
        f"Built two {settings.arch} models of {model.forward_model.num_parameters(only_trainable=True):,} parameters, "
        f"with a vocabulary of {len(tokenizer):,} and dropout {dropout}."
    )
    return model
