"""Which sentence pairs of a run are its validation and test sets, and keeping those out of its training."""

import logging
from itertools import chain

from hf_dual.data import mixing
from hf_dual.data.holdout import hold_out, sentence_keys, without
from hf_dual.data.mixing import Rows
from hf_dual.data.request import SentencePair
from hf_dual.errors import InputError
from hf_dual.stages.history import History

logger = logging.getLogger(__name__)

_MAX_HELD_OUT, _HELD_OUT_SHARE = 1000, 0.05


def set_apart(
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


def with_validation(
    train: Rows, given: dict[str, list[SentencePair]], name: str
) -> tuple[Rows, dict[str, list[SentencePair]], frozenset[str]]:
    """As `set_apart`, but only a missing validation set leaves the training text."""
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
