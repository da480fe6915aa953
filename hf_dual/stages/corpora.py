"""All the text of a run, read and checked before anything is trained."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import cast

from hf_dual.data import mixing
from hf_dual.data.corpus import Corpus, open_corpus
from hf_dual.data.grammar import generate_pairs
from hf_dual.data.holdout import hold_out, sentence_keys, without
from hf_dual.data.loading import evaluation_pairs, training_rows
from hf_dual.data.mixing import Rows, Stream
from hf_dual.data.request import Request, SentencePair
from hf_dual.errors import InputError
from hf_dual.plan.flags import DataSettings
from hf_dual.runtime.processes import is_main_process, on_main_process, process_count
from hf_dual.stages.history import History

logger = logging.getLogger(__name__)

GENERATED_NOTICE = (
    "The corpus is generated text from hf_dual's own small English–German grammar. It shows that the recipe runs; "
    "its scores say nothing about real translation. Give --train for real data."
)
_GENERATED_PAIRS, _GENERATED_TEST_PAIRS = 6000, 200
_MAX_HELD_OUT, _HELD_OUT_SHARE = 1000, 0.05
_SAMPLED = 1000
_MOST_LEARNT = 0.1  # of a validation set, beyond which it cannot compare the starting model with another


@dataclass(frozen=True)
class ReadingRules:
    """What is kept out of training. A run that began under other rules keeps them, since it needs the same batches."""

    drops_shifted_rows: bool = True
    uses_history: bool = True  # of the starting model, whose validation and test sets stay out
    excludes_test_sets: bool = True  # the sentences of the validation and test sets, which are held out if need be


@dataclass(frozen=True)
class Corpora:
    train: Rows
    validation: list[SentencePair]
    test: list[SentencePair] | None
    texts: tuple[Rows, Rows]  # each language's training sentences and monolingual text
    monolingual: list[Rows | None]
    digests: dict[str, str]  # by flag
    samples: dict[str, list[SentencePair]]  # of each training corpus, by its name
    held_out: list[str]  # "validation" and "test", where they were taken from the training pairs
    notes: list[str]  # what the scores have to be read with
    is_remote: bool  # whether the training pairs are streamed from the Hub
    start_knows_validation: bool  # whether the model that the run starts from was trained on it


def read_once(
    settings: DataSettings, request: Request, rules: ReadingRules, known: Sequence[str | None], history: History
) -> Corpora:
    """The main process reads the text. The others get the evaluation sets, and of the rest its size and a sample."""
    if process_count() == 1:
        return read_corpora(settings, request, rules, known, history)
    whole: list[Corpora] = []

    def read() -> Corpora:
        whole.append(corpora := read_corpora(settings, request, rules, known, history))
        alone: list[Rows | None] = [rows and mixing.summary(rows) for rows in corpora.monolingual]
        source, target = map(mixing.summary, corpora.texts)
        return replace(corpora, train=mixing.summary(corpora.train), texts=(source, target), monolingual=alone)

    summary = on_main_process(read)
    return whole[0] if is_main_process() else summary


def read_corpora(
    settings: DataSettings, request: Request, rules: ReadingRules, known: Sequence[str | None], history: History
) -> Corpora:
    """Of the two languages, the pairs must name any that is not `known`."""
    languages, split = request.languages, settings.train_split or "train"
    parts = [open_corpus(data, request, split, settings.streaming) for data in settings.corpora("train")]
    parts = parts or [_generated(languages)]
    name = " + ".join(part.name for part in parts)
    own = {role: corpus for part in reversed(parts) for role, corpus in part.splits.items()}
    for role in ("validation", "test"):
        if (split := getattr(settings, f"{role}_split")) and not (settings.names(role) or settings.train):
            raise InputError(f"--{role}_split names a split of --{role}, or else of --train. Give one of the two.")
        if split or settings.names(role):
            own[role] = open_corpus([*settings.corpora(role), *settings.corpora("train")][0], request, split or role)
    is_remote = any(part.read_mixed for part in parts)
    history = history if rules.uses_history and not is_remote else History()
    evaluation = {role: evaluation_pairs(part, not rules.drops_shifted_rows) for role, part in own.items()}

    row_filter = replace(settings.row_filter(), drops_slips=rules.drops_shifted_rows)
    train = training_rows(parts, row_filter, settings.streaming)
    request.check_named(name, known)
    samples = {part.name: cast(list[SentencePair], list(islice(part, _SAMPLED))) for part in parts}
    digests = {role: mixing.digest(rows) for role, rows in {"train": train, **evaluation}.items()}
    if isinstance(train, Stream) and train.size is None:
        logger.warning(f"{name} does not state its size, so the default steps assume {mixing.size(train):,} pairs.")
    set_apart = partial(_set_apart, history=history) if rules.excludes_test_sets else _with_validation
    train, sets, unseen = set_apart(train, evaluation, name)
    held_out = [role for role in sets if sets[role] is not evaluation.get(role)]
    alone: list[Rows | None] = [None, None]

    def text(side: int, flag: str) -> Rows:
        sentences = mixing.through(train, lambda pairs: (pair[side] for pair in pairs))
        if not settings.names(flag):
            return sentences
        own_request = replace(request, languages=(languages[side],), settings=replace(settings, dataset_config=None))
        extra = [open_corpus(data, own_request, "train", settings.streaming) for data in settings.corpora(flag)]
        rows = training_rows(extra, row_filter, settings.streaming)
        digests[flag] = mixing.digest(rows)
        rows = mixing.through(without(rows, unseen), lambda some: (sentence for (sentence,) in some))
        if not mixing.sample(rows):
            logger.warning(f"--{flag} holds nothing but validation or test sentences, which are left out.")
            return sentences
        alone[side] = rows
        return mixing.concatenate(sentences, rows)

    texts = text(0, "source_mono"), text(1, "target_mono")
    notes = []
    validated = sentence_keys(sets["validation"])
    if seen := sum(validated.issuperset(sentence_keys([pair])) for pair in sets.get("test", ()) if all(pair)):
        notes.append(
            f"{seen:,} of the test pairs are validation pairs too, which chose the checkpoints and the weights."
        )
    learnt = {role: history.learnt(pairs, is_held_out=role in held_out) for role, pairs in sets.items()}
    notes += [
        f"The starting model was trained on {count:,} of the {role} pairs, which flatters the scores."
        for role, count in learnt.items()
        if count
    ]
    validation, test = sets["validation"], sets.get("test")
    is_spoilt = learnt["validation"] > _MOST_LEARNT * len(validation)
    return Corpora(train, validation, test, texts, alone, digests, samples, held_out, notes, is_remote, is_spoilt)


def _set_apart(
    train: Rows, given: dict[str, list[SentencePair]], name: str, history: History
) -> tuple[Rows, dict[str, list[SentencePair]], frozenset[str]]:
    """The training pairs, the evaluation sets by role, and the keys of the sentences that nothing may train on."""
    sets, count = {}, min(_MAX_HELD_OUT, int(_HELD_OUT_SHARE * mixing.size(train)))
    for role, own in given.items():
        rest = without(train, sentence_keys(own))
        if not mixing.sample(rest):
            if count:
                logger.warning(f"The {role} set holds all of {name}, so a {role} set is held out in its place.")
            elif role == "validation":  # a trial on a handful of pairs, which has no test set to flatter
                sets[role] = own
            continue
        if left_out := mixing.size(train) - mixing.size(rest):
            logger.info(f"Left out {left_out:,} training pairs that share a sentence with the {role} set.")
        sets[role], train = own, rest
    earlier = history.held_out_among(train)
    unseen = sentence_keys(chain(*earlier.values()))
    if earlier:
        train = without(train, unseen)
        logger.info(
            f"The {sum(map(len, earlier.values())):,} pairs that judged the starting model stay out of training."
        )
    for role in [role for role in ("validation", "test") if role not in sets]:
        held = earlier.get(role, [])
        if mixing.sample(new := history.new_rows(train)):  # only what the starting model has not learnt can judge it
            # A lexicon proves only some rows to be new, so a larger share of those is taken.
            wanted = min(count, int((_HELD_OUT_SHARE if history.fingerprints else 0.3) * mixing.size(new)))
        else:
            new, wanted = train, count if role == "validation" and not held else 0
        if wanted := wanted or int(role == "validation" and not held):
            chosen, train = _hold_out(train, wanted, role, name, among=new)
            held = held + chosen
        if held:
            sets[role] = held
    return train, sets, unseen | sentence_keys(chain(*sets.values()))


def _with_validation(
    train: Rows, given: dict[str, list[SentencePair]], name: str
) -> tuple[Rows, dict[str, list[SentencePair]], frozenset[str]]:
    """As `_set_apart`, but only a missing validation set leaves the training text."""
    if "validation" in given:
        return train, given, frozenset()
    count = max(1, min(_MAX_HELD_OUT, int(_HELD_OUT_SHARE * mixing.size(train))))
    validation, train = _hold_out(train, count, "validation", name, among=train)
    return train, given | {"validation": validation}, sentence_keys(validation)


def _hold_out(train: Rows, count: int, role: str, name: str, among: Rows) -> tuple[list[SentencePair], Rows]:
    held, rest = hold_out(train, count, among)
    if not mixing.sample(rest):
        raise InputError(f"{name} has too few different sentences to hold some out. Give --{role}, with other pairs.")
    logger.info(f"Held out {len(held):,} pairs as the {role} set, and all that share a sentence with them.")
    return held, rest


def _generated(languages: tuple[str, ...]) -> Corpus:
    if sorted(languages) != ["de", "en"]:
        raise InputError(f"The built-in corpus is English–German. For {'–'.join(languages)}, give --train.")
    logger.info(GENERATED_NOTICE)
    pairs = [pair if languages[0] == "en" else pair[::-1] for pair in generate_pairs(_GENERATED_PAIRS)]
    test, rest = hold_out(pairs, _GENERATED_TEST_PAIRS)
    parts = [open_corpus(part, Request(languages)) for part in (rest, test)]
    return replace(parts[0], name="The generated corpus", splits={"test": parts[1]})
