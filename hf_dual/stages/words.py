"""What a run gives a pair besides weights: lexicons, a phrase table and, in an update, something to rehearse."""

import logging
from functools import partial
from itertools import islice
from typing import Any

import torch

from hf_dual.data import mixing
from hf_dual.data.mixing import Rows, chunks
from hf_dual.data.request import Pair
from hf_dual.data.text import LINE_BREAKS
from hf_dual.decoding.translation import decide, search
from hf_dual.evaluation.measures import Output, load_measures
from hf_dual.evaluation.systems import by_direction
from hf_dual.evaluation.table_tuning import FEWEST_SENTENCES, tune_search
from hf_dual.models.pair import DualModel
from hf_dual.models.scorers import LanguageModel, evaluating
from hf_dual.phrases.decoder import PhraseDecoder, train_phrases
from hf_dual.runtime.processes import on_main_process
from hf_dual.runtime.speed import gc_disabled
from hf_dual.stages.run import Run
from hf_dual.training.hints import learn_lexicons, link_with_lexicon

logger = logging.getLogger(__name__)

_MOST_SENTENCES = 200_000  # of a language, for its n-grams
_TUNING_SENTENCES = 600
_REHEARSED = 2, 400, 20_000  # sentences for each new one, and the fewest and the most


def prepare_words(run: Run, pair: DualModel, has_hints: bool) -> None:
    """Before a copy of the pair trains. No checkpoint needs a phrase table, so tuning adds that."""
    pair.xy.phrases = pair.yx.phrases = None
    if has_hints:
        if not run.lexicons:
            learn_lexicons(pair, run.corpora.train, adds=run.facts.is_update)
            run.lexicons = pair.xy.lexicon, pair.yx.lexicon
        pair.xy.lexicon, pair.yx.lexicon = run.lexicons


def add_phrase_tables(run: Run, pair: DualModel) -> None:
    for direction, table in zip(pair.directions, phrase_tables(run, pair), strict=False):
        direction.phrases = _constant(table)


def phrase_tables(run: Run, pair: DualModel) -> list[PhraseDecoder]:
    """Each direction's. An update adds to those of the starting pair, and has none if that has lost them."""
    start = run.starting_pair if run.facts.is_update else None
    earlier = [one.phrases for one in start.directions] if start else [None, None]
    if run.phrase_tables or (start and not all(earlier)):
        return run.phrase_tables

    def build() -> list[PhraseDecoder]:
        logger.info("Making the phrase tables.")
        corpus, tables = link_with_lexicon(run.corpora.train, start.xy.lexicon if start else None), []
        ways = by_direction(pair, validation_parts(run)[0])
        measure = load_measures(run.arguments.metrics)[0]
        for (direction, sources, references), old, text in zip(ways, earlier, run.corpora.texts[::-1], strict=True):
            sentences = islice(mixing.shuffled(text, "n-grams"), _MOST_SENTENCES)
            with gc_disabled():
                tables.append(PhraseDecoder(train_phrases(corpus, sentences, old().data if old else None)))
                if not old:
                    tune_search(tables[-1], Output(direction.target_lang, sources, references, []), measure)
            corpus = corpus.turned()
        return tables

    run.phrase_tables = on_main_process(build)
    return run.phrase_tables


def validation_parts(run: Run) -> tuple[list[Pair], list[Pair]]:
    """The pairs that tune a table's search, and the others, which can judge it without flattering it."""
    rows = run.corpora.validation
    if len(rows) < 3 * FEWEST_SENTENCES:
        return [], rows
    own = set(mixing.evenly_spaced(range(1, len(rows), 3), _TUNING_SENTENCES))
    return [rows[index] for index in sorted(own)], [row for index, row in enumerate(rows) if index not in own]


def rows_with_rehearsal(run: Run, share: float) -> Rows:
    """The new rows, repeated as need be, among sentences that the starting pair makes up and translates."""
    rows, start = run.corpora.train, run.starting_pair
    if not (share and start and start.lms):
        return rows
    each, fewest, most = _REHEARSED
    count = min(max(each * mixing.size(rows), fewest), most)
    run.rehearsal = run.rehearsal or on_main_process(partial(_own_translations, run, start, count))
    repeats = max(1, round(len(run.rehearsal) * (1 - share) / share / mixing.size(rows)))
    repeated = mixing.through(rows, lambda some: (row for row in some for _ in range(repeats)))
    return mixing.concatenate(repeated, run.rehearsal)


def _own_translations(run: Run, pair: DualModel, count: int) -> list[Pair]:
    """Both sides are the directions' own output. A small LM's sentences would be harmful targets."""
    logger.info(f"So that it keeps its skill, the pair makes up {count:,} sentences and translates them.")

    def translated(texts: list[str], lang: str) -> list[str]:
        found = search(pair, texts, lang, 1, keep="first", engine=run.engine, hints=True)
        return [best.text for (best,) in decide(found, None)]

    rows: list[Pair] = []
    for direction, lm in zip(pair.directions, pair.lms, strict=True):
        there = translated(_made_up(lm, count // 2, run.arguments.seed), direction.target_lang)
        back = translated(there, direction.source_lang)
        rows += direction.oriented([row for row in zip(back, there, strict=True) if all(row)])
    return rows


def _made_up(lm: LanguageModel, count: int, seed: int) -> list[str]:
    texts = []
    with evaluating(lm), torch.random.fork_rng([lm.device] if lm.device.type == "cuda" else []):
        torch.manual_seed(seed)
        for some in chunks(range(count), 250):
            starts = torch.full((len(some), 1), lm.start, device=lm.device)
            options = {"do_sample": True, "top_k": 200, "max_new_tokens": 40, "pad_token_id": lm.eos}
            for ids in lm.model.generate(starts, attention_mask=torch.ones_like(starts), **options)[:, 1:].tolist():
                if lm.eos in ids:
                    texts.append(LINE_BREAKS.sub(" ", lm.tokenizer.decode(ids[: ids.index(lm.eos)])).strip())
    return [text for text in texts if text and "\ufffd" not in text]


def _constant(value: Any) -> Any:
    """A function, which a deep copy of the pair shares."""
    return lambda: value
