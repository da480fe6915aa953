"""What a run has found out about its text, for the user: the rows that it dropped, and the words that it lacks."""

import json
import logging
from itertools import islice

from hf_dual.data import mixing
from hf_dual.data.words import plain
from hf_dual.dual_model.model import DualModel
from hf_dual.phrases.segmenter import Segmenter
from hf_dual.reporting.overview import UnknownWords, unknown_words
from hf_dual.runtime.processes import on_main_process
from hf_dual.stages.run import Run
from hf_dual.storage.manifest import recording, remove
from hf_dual.storage.names import MISMATCHES_FILE, UNKNOWN_WORDS_FILE

logger = logging.getLogger(__name__)

_MOST_ROWS = 100_000


def list_mismatches(run: Run) -> None:
    """The worst first. The lists of a run that is overwritten go."""

    def write() -> None:
        remove(run.output_dir, [MISMATCHES_FILE, UNKNOWN_WORDS_FILE])
        if not (found := run.corpora.mismatches):
            return
        rows = (dict(zip(run.languages, pair, strict=True)) | {"score": round(score, 3)} for score, pair in found)
        with recording(run.output_dir) as scratch:
            text = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
            (scratch / MISMATCHES_FILE).write_text(text, encoding="utf-8")

    on_main_process(write)
    if run.corpora.mismatches:
        note = f"Training pairs that seemed to be no translations were left out; {MISMATCHES_FILE} lists the worst."
        logger.info(note)
        run.state.note(note)


def words_without_translation(run: Run, model: DualModel) -> list[UnknownWords]:
    """For each language that has monolingual text. Only the main process can tell."""
    found = []
    for side, (direction, text) in enumerate(zip(model.directions, run.corpora.monolingual, strict=True)):
        if text is None:
            continue
        sentences = [*map(plain, islice(mixing.shuffled(text, "words"), _MOST_ROWS))]
        if lexicon := direction.lexicon:
            split, known = lexicon.segmenter.split, set(lexicon.counts)
        else:
            split, pairs = Segmenter.learnt(sentences).split, mixing.shuffled(run.corpora.train, "words")
            known = {word.lstrip() for pair in islice(pairs, _MOST_ROWS) for word in split(plain(pair[side]))}
        found.append(unknown_words(direction.source_lang, map(split, sentences), {word.lower() for word in known}))
    return found
