"""A phrase table as one NumPy file, whose arrays are memory-mapped; and the JSON that release 0.5 wrote."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from hf_dual.phrases.decoder import PhraseDecoder
from hf_dual.phrases.forms import Endings
from hf_dual.phrases.ngrams import BITS, START, NgramModel, numbered
from hf_dual.phrases.segmenter import Segmenter
from hf_dual.phrases.table import PhraseTable
from hf_dual.phrases.text_map import TextMap

_VERSION = 2  # the JSON was the first
_MODELS, _SETS = ("words", "classes"), ("common", "small_sources", "small_targets")


def write_table(decoder: PhraseDecoder, path: Path) -> None:
    """The file is one record, with a field for each array."""
    table = decoder.table
    arrays = {"lines": table.entries.lines, "starts": table.entries.starts}
    others: dict[str, Any] = {"version": _VERSION, "weights": decoder.weights, "endings": table.endings.counts}
    others |= {"sources": table.sources, "targets": table.targets} | {n: sorted(getattr(decoder, n)) for n in _SETS}
    others["segmenters"] = [segmenter.counts for segmenter in decoder.segmenters]
    for name in _MODELS:
        fields = getattr(decoder, name)._asdict()
        others[name] = list(fields.pop("ids"))
        arrays |= {f"{name} {field}": array for field, array in fields.items()}
    arrays["json"] = np.frombuffer(json.dumps(others, ensure_ascii=False, separators=(",", ":")).encode(), np.uint8)
    kind = np.dtype([(name, array.dtype, array.shape) for name, array in arrays.items()], align=True)
    record = np.zeros(1, kind)
    for name, array in arrays.items():
        record[name] = array
    np.save(path, record)


def read_table(path: Path) -> PhraseDecoder:
    if path.suffix == ".json":
        return _from_json(json.loads(path.read_bytes()))
    record = np.asarray(np.load(path, mmap_mode="r"))
    if (others := json.loads(record["json"].tobytes()))["version"] > _VERSION:
        raise ValueError("a later release has written it, so upgrade hf_dual")
    entries, endings = TextMap(record["lines"][0], record["starts"][0]), Endings(others["endings"])
    words, classes = (
        NgramModel(numbered(others[name]), *(record[f"{name} {field}"][0] for field in NgramModel._fields[1:]))
        for name in _MODELS
    )
    table = PhraseTable(entries, others["sources"], others["targets"], endings)
    return _decoder(table, words, classes, others)


def _from_json(data: dict[str, Any]) -> PhraseDecoder:
    words, classes = (_ngrams_from_json(*data[name]) for name in _MODELS)
    table = PhraseTable.of(data["table"], data["targets"])
    return _decoder(table, words, classes, data | {"segmenters": [{}, {}]})


def _decoder(table: PhraseTable, words: NgramModel, classes: NgramModel, others: dict[str, Any]) -> PhraseDecoder:
    common, small_sources, small_targets = (set(others[name]) for name in _SETS)
    segmenters = [Segmenter(counts) for counts in others["segmenters"]]
    return PhraseDecoder(table, words, classes, common, small_sources, small_targets, others["weights"], segmenters)


def _ngrams_from_json(log_probs: dict[str, float], backoffs: dict[str, float]) -> NgramModel:
    """There an n-gram is its tokens with a space after each, and "" has the probability of an unknown token."""
    by_length: dict[int, list[str]] = {}
    for ngram in log_probs:
        by_length.setdefault(ngram.count(" "), []).append(ngram)
    ids = numbered(ngram[:-1] for ngram in by_length[1])
    entries, keys = {"": 0, " ": 1} | {f"{token} ": id_ for token, id_ in ids.items()}, list(range(len(ids) + START))
    for length in range(2, len(by_length)):
        split = ((ngram, *ngram[:-1].rpartition(" ")[::2]) for ngram in by_length[length])
        for key, ngram in sorted((entries[f"{start} "] << BITS | ids[last], ngram) for ngram, start, last in split):
            entries[ngram] = len(keys)
            keys.append(key)
    log_probs[" "], contexts = log_probs[""] + backoffs[""], len(keys) - len(by_length[len(by_length) - 1])
    return NgramModel(
        ids,
        np.array(keys, np.int64),
        np.array([log_probs[ngram] for ngram in entries], np.float32),
        np.array([entries[ngram.partition(" ")[2]] for ngram in entries], np.int32),
        np.array([backoffs.get(ngram, 0.0) for ngram in entries], np.float32)[:contexts],
    )
