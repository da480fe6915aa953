"""A sentence's token ids, as a model is given them and as a search finds them."""

from typing import NamedTuple


class Example(NamedTuple):
    """The token ids that a model is given, and those that it predicts. A language model is given none."""

    source: list[int]
    target: list[int]


class BeamHypothesis(NamedTuple):
    """Its tokens through EOS, and their log-probability if the search knows it truly."""

    ids: list[int]
    log_p: float | None = None
