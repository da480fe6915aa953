"""All the text of a run, read and checked before anything is trained."""

import logging
from dataclasses import dataclass, replace
from itertools import islice
from typing import cast

from hf_dual.data import mixing
from hf_dual.data.corpus import Corpus, open_corpus
from hf_dual.data.grammar import generate_pairs
from hf_dual.data.holdout import hold_out, sentence_keys, without
from hf_dual.data.loading import evaluation_pairs, training_rows
from hf_dual.data.mixing import Rows, Stream
from hf_dual.data.request import Pair, Request
from hf_dual.errors import InputError
from hf_dual.processes import is_main_process, on_main_process, process_count
from hf_dual.settings.recipes import DataSettings

logger = logging.getLogger(__name__)

GENERATED_NOTICE = (
    "The corpus is generated text from hf_dual's own small English–German grammar. It shows that the recipe runs; "
    "its scores say nothing about real translation. Give --train for real data."
)
_GENERATED_PAIRS, _GENERATED_TEST_PAIRS = 6000, 200
_MAX_HELD_OUT, _HELD_OUT_SHARE = 1000, 0.05
_SAMPLED = 1000


@dataclass(frozen=True)
class Corpora:
    train: Rows
    validation: list[Pair]
    test: list[Pair] | None
    texts: tuple[Rows, Rows]  # each language's training sentences and monolingual text
    monolingual: list[Rows | None]
    digests: dict[str, str]  # by flag
    samples: dict[str, list[Pair]]  # of each training corpus, by its name


def read_once(settings: DataSettings, languages: tuple[str, str], token: str | None) -> Corpora:
    """The main process reads the text. The others get the evaluation sets, and of the rest its size and a sample."""
    if process_count() == 1:
        return read_corpora(settings, languages, token)
    whole: list[Corpora] = []

    def read() -> Corpora:
        whole.append(corpora := read_corpora(settings, languages, token))
        alone: list[Rows | None] = [rows and mixing.summary(rows) for rows in corpora.monolingual]
        source, target = map(mixing.summary, corpora.texts)
        return replace(corpora, train=mixing.summary(corpora.train), texts=(source, target), monolingual=alone)

    summary = on_main_process(read)
    return whole[0] if is_main_process() else summary


def read_corpora(settings: DataSettings, languages: tuple[str, str], token: str | None = None) -> Corpora:
    request, split = Request(languages, settings, token), settings.train_split or "train"
    parts = [open_corpus(one, request, split, settings.streaming) for one in settings.corpora("train")]
    parts = parts or [_generated(languages)]
    name = " + ".join(part.name for part in parts)
    own = {role: corpus for part in reversed(parts) for role, corpus in part.splits.items()}
    for role in ("validation", "test"):
        if (split := getattr(settings, f"{role}_split")) and not (settings.names(role) or settings.train):
            raise InputError(f"--{role}_split names a split of --{role}, or else of --train. Give one of the two.")
        if split or settings.names(role):
            own[role] = open_corpus([*settings.corpora(role), *settings.corpora("train")][0], request, split or role)
    evaluation = {role: evaluation_pairs(part) for role, part in own.items()}

    row_filter = settings.row_filter()
    train = training_rows(parts, row_filter, settings.streaming, evaluation)
    samples = {part.name: cast(list[Pair], list(islice(part, _SAMPLED))) for part in parts}
    digests = {role: mixing.digest(rows) for role, rows in {"train": train, **evaluation}.items()}
    if isinstance(train, Stream) and train.size is None:
        logger.warning(f"{name} does not state its size, so the default steps assume {mixing.size(train):,} pairs.")
    validation, held_out = evaluation.get("validation"), frozenset[str]()
    if validation is None:
        validation, train = hold_out(train, max(1, min(_MAX_HELD_OUT, int(_HELD_OUT_SHARE * mixing.size(train)))))
        if not mixing.sample(train):
            raise InputError(f"{name} has too few different sentences to hold some out. Give --validation.")
        held_out = sentence_keys(validation)
        logger.info(f"Held out {len(validation):,} pairs for validation, and all that share a sentence with them.")

    alone: list[Rows | None] = [None, None]

    def text(side: int, flag: str) -> Rows:
        sentences = mixing.through(train, lambda pairs: (pair[side] for pair in pairs))
        if not settings.names(flag):
            return sentences
        own_request = Request((languages[side],), replace(settings, dataset_config=None), token)
        extra = [open_corpus(one, own_request, "train", settings.streaming) for one in settings.corpora(flag)]
        rows = training_rows(extra, row_filter, settings.streaming, evaluation)
        digests[flag] = mixing.digest(rows)
        alone[side] = rows = mixing.through(without(rows, held_out), lambda some: (sentence for (sentence,) in some))
        return mixing.concatenate(sentences, rows)

    texts = text(0, "source_mono"), text(1, "target_mono")
    return Corpora(train, validation, evaluation.get("test"), texts, alone, digests, samples)


def _generated(languages: tuple[str, str]) -> Corpus:
    if sorted(languages) != ["de", "en"]:
        raise InputError(f"The built-in corpus is English–German. For {'–'.join(languages)}, give --train.")
    logger.info(GENERATED_NOTICE)
    pairs = [pair if languages[0] == "en" else pair[::-1] for pair in generate_pairs(_GENERATED_PAIRS)]
    test, rest = hold_out(pairs, _GENERATED_TEST_PAIRS)
    parts = [open_corpus(part, Request(languages)) for part in (rest, test)]
    return replace(parts[0], name="The generated corpus", splits={"test": parts[1]})
