"""What a run gives a dual model besides weights: lexicons, phrase tables and, in an update, text to replay."""

import logging
from itertools import islice
from typing import Any

from hf_dual.data import mixing
from hf_dual.data.request import SentencePair
from hf_dual.dual_model.model import DualModel
from hf_dual.evaluation.metrics import Output, load_metrics
from hf_dual.evaluation.tuning import FEWEST_SENTENCES, tune_search
from hf_dual.phrases.corpus import align_corpus
from hf_dual.phrases.decoder import PhraseDecoder, train_phrases
from hf_dual.runtime.processes import on_main_process
from hf_dual.runtime.speed import gc_disabled
from hf_dual.stages.run import Run
from hf_dual.training.augmentations import learn_lexicons
from hf_dual.training.replay import own_translations

logger = logging.getLogger(__name__)

_MOST_SENTENCES = 200_000  # of a language, for its n-grams
_TUNING_SENTENCES = 600


def prepare_lexicons(run: Run, model: DualModel, substitutes: bool) -> None:
    """Before a copy of the dual model trains. No checkpoint needs a phrase table, so tuning adds that."""
    model.xy.phrases = model.yx.phrases = None
    if substitutes:
        if not run.made.lexicons:
            learn_lexicons(model, run.corpora.train, adds=run.statistics.is_update)
            run.made.lexicons = model.xy.lexicon, model.yx.lexicon
        model.xy.lexicon, model.yx.lexicon = run.made.lexicons


def add_phrase_tables(run: Run, model: DualModel) -> None:
    for direction, table in zip(model.directions, phrase_tables(run, model), strict=False):
        direction.phrases = _constant(table)


def phrase_tables(run: Run, model: DualModel) -> list[PhraseDecoder]:
    """Each direction's. An update adds to those of the starting model, and has none if that has lost them."""
    start = run.starting_model if run.statistics.is_update else None
    earlier = [direction.phrases for direction in start.directions] if start else [None, None]
    if run.made.phrase_tables or (start and not all(earlier)):
        return run.made.phrase_tables

    def build() -> list[PhraseDecoder]:
        logger.info("Making the phrase tables.")
        lexicons = [direction.lexicon for direction in start.directions if direction.lexicon] if start else []
        corpus, tables = align_corpus(run.corpora.train, lexicons), []
        ways = model.by_direction(validation_parts(run)[0])
        metric = load_metrics(run.arguments.metrics)[0]
        for (direction, sources, references), old, text in zip(ways, earlier, run.corpora.texts[::-1], strict=True):
            sentences = islice(mixing.shuffled(text, "n-grams"), _MOST_SENTENCES)
            with gc_disabled():
                tables.append(train_phrases(corpus, sentences, old() if old else None))
                if not old:
                    tune_search(tables[-1], Output(direction.target_lang, sources, references, []), metric)
            corpus = corpus.turned()
        return tables

    run.made.phrase_tables = on_main_process(build)
    return run.made.phrase_tables


def validation_parts(run: Run) -> tuple[list[SentencePair], list[SentencePair]]:
    """The pairs that tune a table's search, and the others, which can judge it without flattering it."""
    rows = run.corpora.validation
    if len(rows) < 3 * FEWEST_SENTENCES or not run.corpora.has_true_validation:  # respelt text would mislead it
        return [], rows
    own = set(mixing.evenly_spaced(range(1, len(rows), 3), _TUNING_SENTENCES))
    return [rows[index] for index in sorted(own)], [row for index, row in enumerate(rows) if index not in own]


def replay_rows(run: Run) -> list[SentencePair]:
    """What the starting model writes and translates, so that an update keeps its skill."""
    if (start := run.starting_model) and start.lms and not run.made.replay:
        size = mixing.size(run.corpora.train)
        run.made.replay = on_main_process(lambda: own_translations(start, size, run.arguments.seed))
    return run.made.replay


def _constant(value: Any) -> Any:
    """A function, which a deep copy of the dual model shares."""
    return lambda: value
