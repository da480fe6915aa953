"""All the text of a run, read and checked before anything is trained."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import cast

from hf_dual.bitext.document_corpus import open_text
from hf_dual.bitext.noise import Mismatch, without_mismatches
from hf_dual.data import mixing
from hf_dual.data.corpus import Corpus, open_corpus
from hf_dual.data.filters import RowFilter
from hf_dual.data.grammar import generate_pairs
from hf_dual.data.holdout import hold_out, sentence_keys, without
from hf_dual.data.loading import evaluation_pairs, training_rows
from hf_dual.data.mixing import Rows, Stream
from hf_dual.data.request import Request, SentencePair
from hf_dual.errors import InputError
from hf_dual.plan.flags import DataSettings
from hf_dual.runtime.processes import is_main_process, on_main_process, process_count
from hf_dual.stages.additions import read_additions
from hf_dual.stages.history import History
from hf_dual.stages.holding_out import set_apart, with_validation

logger = logging.getLogger(__name__)

GENERATED_NOTICE = (
    "The corpus is generated text from hf_dual's own small English–German grammar. It shows that the recipe runs; "
    "its scores say nothing about real translation. Give --train for real data."
)
_GENERATED_PAIRS, _GENERATED_TEST_PAIRS = 6000, 200
_SAMPLED = 1000
_MOST_LEARNT = 0.1  # of a validation set, beyond which it cannot compare the starting model with another


@dataclass(frozen=True)
class ReadingRules:
    """What is kept out of training. A run that began under other rules keeps them, since it needs the same batches."""

    drops_shifted_rows: bool = True
    uses_history: bool = True  # of the starting model, whose validation and test sets stay out
    excludes_test_sets: bool = True  # the sentences of the validation and test sets, which are held out if need be
    drops_mismatches: bool = True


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
    sample: Sequence[SentencePair]  # of the training pairs, without a dictionary's or a relative's if there are others
    added: Sequence[SentencePair]  # those of them that are a dictionary's or a relative's
    mismatches: Sequence[Mismatch]  # the worst rows that the filter has dropped
    unfiltered: Rows | None  # `train` with all such rows, if there are any
    has_true_validation: bool  # or else it is a relative's respelt text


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
        train, unfiltered = mixing.summary(corpora.train), corpora.unfiltered and mixing.summary(corpora.unfiltered)
        return replace(corpora, train=train, unfiltered=unfiltered, texts=(source, target), monolingual=alone, added=())

    summary = on_main_process(read)
    return whole[0] if is_main_process() else summary


def read_corpora(
    settings: DataSettings, request: Request, rules: ReadingRules, known: Sequence[str | None], history: History
) -> Corpora:
    """Of the two languages, the pairs must name any that is not `known`."""
    languages, split = request.languages, settings.train_split or "train"
    parts = [open_text(data, request, split, settings.streaming) for data in settings.corpora("train")]
    is_generated = not (parts or settings.corpora("related"))
    parts = [_generated(languages)] if is_generated else parts
    name, is_remote = " + ".join(part.name for part in parts), any(part.read_mixed for part in parts)
    history = history if rules.uses_history and not is_remote else History()
    sets = evaluation = _evaluation_sets(settings, request, rules, parts)
    row_filter = replace(settings.row_filter(), drops_slips=rules.drops_shifted_rows)
    given = pairs = training_rows(parts, row_filter, settings.streaming) if parts else []
    request.check_named(name, known)
    samples = {part.name: cast(list[SentencePair], list(islice(part, _SAMPLED))) for part in parts}
    digests = {role: mixing.digest(rows) for role, rows in {"train": given, **evaluation}.items()}
    if isinstance(given, Stream) and given.size is None:
        logger.warning(f"{name} does not state its size, so the default steps assume {mixing.size(given):,} pairs.")
    mismatches, unseen = list[Mismatch](), sentence_keys(chain(*sets.values()))
    if rules.drops_mismatches and not is_generated:
        pairs, mismatches = without_mismatches(given, is_remote)
    if parts:
        divide = partial(set_apart, history=history) if rules.excludes_test_sets else with_validation
        pairs, sets, unseen = divide(pairs, evaluation, name)

    alone: list[Rows | None] = [None, None]
    for side, flag in enumerate(("source_mono", "target_mono")):
        if settings.names(flag):
            alone[side], digests[flag] = _monolingual(settings, flag, languages[side], request, row_filter, unseen)
    real = [_side_with(pairs, side, alone[side]) for side in (0, 1)]
    additions = read_additions(settings, request, pairs, real, alone, sets.get("validation", []), unseen)
    notes, has_true_validation = list(additions.notes), "validation" in sets
    if not has_true_validation:
        rest, sets, _ = with_validation(additions.respelt, sets, "--related")
        additions.respelt = cast(list[SentencePair], rest)
    # Only real text decides how a language is spelt, unless there is too little of it.
    texts = [
        real[side]
        if side in additions.respelt_sides and alone[side]
        else _side_with(additions.respelt, side, real[side])
        for side in (0, 1)
    ]

    held_out = [role for role in sets if sets[role] is not evaluation.get(role)]
    learnt = {role: history.learnt(own, is_held_out=role in held_out) for role, own in sets.items()}
    return Corpora(
        train=additions.joined_to(pairs),
        validation=sets["validation"],
        test=sets.get("test"),
        texts=(texts[0], texts[1]),
        monolingual=alone,
        digests=digests | additions.digests,
        samples=samples,
        held_out=held_out,
        notes=notes + _flattering(sets, learnt),
        is_remote=is_remote,
        start_knows_validation=learnt["validation"] > _MOST_LEARNT * len(sets["validation"]),
        sample=mixing.sample(pairs) or mixing.sample(additions.respelt),
        added=additions.respelt + additions.entries,
        mismatches=mismatches,
        unfiltered=additions.joined_to(without(given, unseen)) if mismatches else None,
        has_true_validation=has_true_validation,
    )


def _evaluation_sets(
    settings: DataSettings, request: Request, rules: ReadingRules, parts: Sequence[Corpus]
) -> dict[str, list[SentencePair]]:
    """By role, those that a flag names or that the training corpora bring along."""
    own = {role: corpus for part in reversed(parts) for role, corpus in part.splits.items()}
    for role in ("validation", "test"):
        if (split := getattr(settings, f"{role}_split")) and not (settings.names(role) or settings.train):
            raise InputError(f"--{role}_split names a split of --{role}, or else of --train. Give one of the two.")
        if split or settings.names(role):
            own[role] = open_text([*settings.corpora(role), *settings.corpora("train")][0], request, split or role)
    return {role: evaluation_pairs(part, not rules.drops_shifted_rows) for role, part in own.items()}


def _monolingual(
    settings: DataSettings, flag: str, language: str, request: Request, row_filter: RowFilter, unseen: frozenset[str]
) -> tuple[Rows | None, str]:
    """The sentences, if any are left, and their digest."""
    request = replace(request, languages=(language,), settings=replace(settings, dataset_config=None))
    corpora = [open_text(data, request, "train", settings.streaming) for data in settings.corpora(flag)]
    given = training_rows(corpora, row_filter, settings.streaming)
    rows = mixing.through(without(given, unseen), lambda some: (sentence for (sentence,) in some))
    if not mixing.sample(rows):
        logger.warning(f"--{flag} holds nothing but validation or test sentences, which are left out.")
    return rows if mixing.sample(rows) else None, mixing.digest(given)


def _side_with(pairs: Rows, side: int, more: Rows | None) -> Rows:
    """One side's sentences, and then `more`."""
    sentences = mixing.through(pairs, lambda some: (pair[side] for pair in some))
    return mixing.concatenate(sentences, more) if sentences and more else more or sentences


def _flattering(sets: dict[str, list[SentencePair]], learnt: dict[str, int]) -> list[str]:
    """Notes on what makes the scores too high. `learnt` counts the pairs of each set that the starting model knows."""
    notes, validated = [], sentence_keys(sets["validation"])
    if seen := sum(validated.issuperset(sentence_keys([pair])) for pair in sets.get("test", ()) if all(pair)):
        notes.append(
            f"{seen:,} of the test pairs are validation pairs too, which chose the checkpoints and the weights."
        )
    return notes + [
        f"The starting model was trained on {count:,} of the {role} pairs, which flatters the scores."
        for role, count in learnt.items()
        if count
    ]


def _generated(languages: tuple[str, ...]) -> Corpus:
    if sorted(languages) != ["de", "en"]:
        raise InputError(f"The built-in corpus is English–German. For {'–'.join(languages)}, give --train.")
    logger.info(GENERATED_NOTICE)
    pairs = [pair if languages[0] == "en" else pair[::-1] for pair in generate_pairs(_GENERATED_PAIRS)]
    test, rest = hold_out(pairs, _GENERATED_TEST_PAIRS)
    parts = [open_corpus(part, Request(languages)) for part in (rest, test)]
    return replace(parts[0], name="The generated corpus", splits={"test": parts[1]})
