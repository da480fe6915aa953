"""What both directions of a dual model say of a link between sentences."""

import numpy as np

from hf_dual.data.request import SentencePair
from hf_dual.models.base import BaseDirection

_WEIGHT = 0.1  # of each direction, beside the lengths and the words, which have told much the same already


def mutual_information(there: BaseDirection, back: BaseDirection, pairs: list[SentencePair]) -> list[float]:
    """How much more probable each side is, in nats, given its partner than given a sentence from far away."""
    others, nats = pairs[len(pairs) // 2 :] + pairs[: len(pairs) // 2], np.zeros(len(pairs))
    for direction, read in ((there, 0), (back, 1)):
        for sign, givens in ((1, pairs), (-1, others)):
            sources = direction.substituted([given[read] for given in givens])
            nats += sign * np.array(direction.score([*zip(sources, (own[1 - read] for own in pairs), strict=True)]))
    return np.nan_to_num(_WEIGHT * nats).tolist()  # a pair that is too long for a model gets no opinion
