"""The one type of a translation, from search to output. x is the input and y a candidate, in either direction."""

import unicodedata
from dataclasses import dataclass, field

FORWARD, REVERSE, LM, LENGTH = "log_p_y_given_x", "log_p_x_given_y", "log_p_y", "length"
TABLE_FEATURES = (
    "table_lag",  # the candidate's score in the phrase table, less that of the table's best
    "not_in_table",
    "word_ngrams",  # its log-probabilities under the table's two n-gram models
    "class_ngrams",
    "words",
    "table_words",  # how many of its words and bigrams the table's candidates have too, and the beam's
    "table_bigrams",
    "beam_words",
    "beam_bigrams",
)


@dataclass(frozen=True)
class Candidate:
    """A translation with its named features. A feature is added once it has been computed, and is None until then."""

    text: str
    features: dict[str, float] = field(default_factory=dict)
    beam_rank: int | None = None  # 1 for the one that plain beam search takes; None for one of the phrase table's own
    violations: frozenset[str] = frozenset()  # the constraints that it breaks
    score: float | None = None  # once a ranker has weighed its features

    log_p_y_given_x = property(lambda self: self.features.get(FORWARD))
    log_p_x_given_y = property(lambda self: self.features.get(REVERSE))
    log_p_y = property(lambda self: self.features.get(LM))
    is_copy = property(lambda self: "copy" in self.violations)
    is_fragment = property(lambda self: "fragment" in self.violations)

    def value(self, feature: str) -> float:
        """0 for one that has not been computed. The length is in characters, which validated better than words."""
        return len(unicodedata.normalize("NFC", self.text)) if feature == LENGTH else self.features.get(feature, 0.0)


NBestLists = list[list[Candidate]]
