"""All the text of a run, read and checked before anything is trained."""

import logging
from collections import Counter
from dataclasses import dataclass

from hf_dual.data.corpus import Pair, read_pairs, read_sentences
from hf_dual.data.filters import PairFilter, describe_drops
from hf_dual.data.grammar import generate_pairs
from hf_dual.data.holdout import hold_out, sentence_key, sentence_keys
from hf_dual.errors import InputError
from hf_dual.stages.settings import DataSettings

logger = logging.getLogger(__name__)

GENERATED_NOTICE = (
    "The corpus is generated text from hf_dual's own small English–German grammar. It shows that the recipe runs; "
    "its scores say nothing about real translation. Give --train for real data."
)
_GENERATED_PAIRS, _GENERATED_TEST_PAIRS = 6000, 200
_MAX_HELD_OUT, _HELD_OUT_SHARE = 1000, 0.05


@dataclass(frozen=True)
class Corpora:
    train: list[Pair]
    validation: list[Pair]
    test: list[Pair] | None
    texts: tuple[list[str], list[str]]  # each language's training sentences and monolingual text


def read_corpora(settings: DataSettings, languages: tuple[str, str]) -> Corpora:
    validation, test = (_read_evaluation(name, languages) for name in (settings.validation, settings.test))
    if settings.train is not None:
        name, pairs = settings.train, read_pairs(settings.train, *languages)
    else:
        logger.info(GENERATED_NOTICE)
        name, pairs = "the generated corpus", _generated(languages)
        if test is None:
            test, pairs = hold_out(pairs, _GENERATED_TEST_PAIRS)

    dropped: Counter[str] = Counter()
    train = list(PairFilter(settings.max_words, settings.max_length_ratio).apply(pairs, dropped))
    logger.info(f"Read {len(pairs):,} training pairs from {name}; dropped {describe_drops(dropped)}.")
    if not train:
        raise InputError(
            f"No training pair is left of {name}: it has {len(pairs):,}; dropped {describe_drops(dropped)}."
        )

    held_out: frozenset[str] = frozenset()
    if validation is None:
        before = len(train)
        validation, train = hold_out(train, max(1, min(_MAX_HELD_OUT, int(_HELD_OUT_SHARE * before))))
        if not train:
            raise InputError(f"{name} has too few different sentences to hold some out. Give --validation.")
        held_out = sentence_keys(validation)
        sharing = before - len(train) - len(validation)
        logger.info(
            f"Held out {len(validation):,} pairs for validation, and {sharing:,} that share a sentence with them."
        )

    source_text, target_text = (
        [pair[side] for pair in train]
        + [line for line in (read_sentences(mono) if mono else []) if line and sentence_key(line) not in held_out]
        for side, mono in enumerate((settings.source_mono, settings.target_mono))
    )
    return Corpora(train, validation, test, (source_text, target_text))


def _read_evaluation(name: str | None, languages: tuple[str, str]) -> list[Pair] | None:
    if name is None:
        return None
    if not (pairs := read_pairs(name, *languages)):
        raise InputError(f"{name} holds no sentence pairs.")
    return pairs


def _generated(languages: tuple[str, str]) -> list[Pair]:
    if sorted(languages) != ["de", "en"]:
        raise InputError(f"The built-in corpus is English–German. For {'–'.join(languages)}, give --train.")
    pairs = generate_pairs(_GENERATED_PAIRS)
    return pairs if languages[0] == "en" else [(german, english) for english, german in pairs]
