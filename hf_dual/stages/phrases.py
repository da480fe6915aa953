"""What a run gives a dual model besides weights: lexicons, phrase tables and, in an update, text to replay."""

import logging
from dataclasses import replace
from itertools import islice
from typing import Any

from hf_dual.data import mixing
from hf_dual.data.mixing import Rows
from hf_dual.data.request import SentencePair
from hf_dual.dual_model.model import DualModel
from hf_dual.evaluation.metrics import Metric, Output, load_metrics
from hf_dual.evaluation.tuning import FEWEST_SENTENCES, tune_search
from hf_dual.phrases.aligned import AlignedCorpus
from hf_dual.phrases.corpus import (
    MOST_NGRAM_SENTENCES,
    MOST_PAIRS,
    MOST_SYNTHETIC_WORDS,
    align_corpus,
    first_words,
    with_synthetic,
)
from hf_dual.phrases.decoder import PhraseDecoder, train_phrases
from hf_dual.phrases.table import PhraseTable
from hf_dual.runtime.processes import on_main_process
from hf_dual.runtime.speed import gc_disabled
from hf_dual.stages.run import Run
from hf_dual.training.augmentations import learn_lexicons
from hf_dual.training.replay import own_translations
from hf_dual.training.teachers import TableTeacher

logger = logging.getLogger(__name__)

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
        lexicons = [direction.lexicon for direction in start.directions if direction.lexicon] if start else []
        if start and not lexicons:  # without which a few new sentences cannot be aligned
            return [old() for old in earlier if old]
        logger.info("Making the phrase tables.")
        aligned, tables = align_corpus(run.corpora.train, lexicons), []
        corpora, metric = (aligned, aligned.turned()), load_metrics(run.arguments.metrics)[0]
        tuning, judging = validation_parts(run)
        outputs = [Output(way.target_lang, xs, ys, []) for way, xs, ys in model.by_direction(tuning or judging)]
        for corpus, output, old, text in zip(corpora, outputs, earlier, run.corpora.texts[::-1], strict=True):
            sentences = islice(mixing.shuffled(text, "n-grams"), MOST_NGRAM_SENTENCES)
            with gc_disabled():
                tables.append(train_phrases(corpus, sentences, old() if old else None))
                if tuning and not old:
                    tune_search(tables[-1], output, metric)
        if not (run.plan.monolingual and run.plan.monolingual.table_teaches) or start:
            return tables
        for side, alone in enumerate(run.corpora.monolingual[::-1]):
            if alone is not None:
                with gc_disabled():
                    new = _back_translated(tables[side], tables[1 - side], corpora[side], alone)
                    if tuning:
                        tune_search(new, outputs[side], metric)
                    if not run.corpora.has_true_validation or _is_better(new, tables[side], outputs[side], metric):
                        tables[side] = new
        return tables

    run.made.phrase_tables = on_main_process(build)
    return run.made.phrase_tables


def _back_translated(table: PhraseDecoder, reverse: PhraseDecoder, corpus: AlignedCorpus, text: Rows) -> PhraseDecoder:
    """The round trip of the tables: one that has also learnt from the reverse one's translations of its language."""
    rows = ((sentence,) for sentence in islice(mixing.shuffled(text, "round trip"), MOST_PAIRS))
    sentences = [sentence for (sentence,) in first_words(rows, MOST_SYNTHETIC_WORDS)]
    synthetic = [*zip(TableTeacher(reverse)(sentences), sentences, strict=True)]
    return train_phrases(
        with_synthetic(corpus, synthetic), (), replace(table, table=PhraseTable.of({}, table.table.targets))
    )


def _is_better(new: PhraseDecoder, old: PhraseDecoder, texts: Output, metric: Metric) -> bool:
    after, before = (metric.score(replace(texts, translations=TableTeacher(own)(texts.sources))) for own in (new, old))
    logger.info(
        f"Validation {metric.label} of the table into {texts.lang}: {before:.2f}, "
        f"and {after:.2f} with back-translated text."
    )
    return metric.sign * after > metric.sign * before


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
