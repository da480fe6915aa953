"""The rules of dual inference. Here x is the input and y a candidate, whichever way the pair translates."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import mul
from typing import Any, NamedTuple, Self

from hf_dual.errors import InputError, require
from hf_dual.models.texts import TextPair

_FRAGMENT_LENGTH, _FRAGMENT_NATS = 0.8, 5.0


class Evidence(NamedTuple):
    """What the phrase table says of a candidate; or the weight of each part of that."""

    table_lag: float = 0.0  # its score there, less the best one
    not_in_table: float = 0.0
    word_ngrams: float = 0.0  # log-probabilities
    class_ngrams: float = 0.0
    words: float = 0.0
    table_words: float = 0.0  # how many of them the table's candidates have too
    table_bigrams: float = 0.0
    beam_words: float = 0.0
    beam_bigrams: float = 0.0


@dataclass(frozen=True)
class Hypothesis:
    """A candidate y. Scores are None where none was computed."""

    text: str
    log_p_y_given_x: float | None = None
    log_p_x_given_y: float | None = None
    score: float | None = None
    log_p_y: float | None = None
    beam_rank: int | None = None  # 1 for the candidate that plain beam search takes
    is_copy: bool = False  # of a source that should have been translated
    evidence: Evidence | None = None  # where the phrase table has had its say; its own candidates have no `beam_rank`
    is_fragment: bool = False  # beside another candidate in its list

    @property
    def length(self) -> int:
        """In characters, however its accents are stored."""
        return len(unicodedata.normalize("NFC", self.text))

    @property
    def features(self) -> list[float]:
        """What the four weights multiply, with 0 for a score that was not computed."""
        return [self.log_p_y_given_x or 0, self.log_p_x_given_y or 0, self.log_p_y or 0, self.length]


@dataclass(frozen=True)
class Weights:
    alpha: float
    lm_weight: float = 0.0
    length_bonus: float = 0.0
    hints: bool = False  # whether each direction reads its source with the lexicon's hints
    table: Evidence | None = None  # if the phrase table takes part
    reranks: bool = True  # or else the beam keeps its order, and only the `hints` count

    def __post_init__(self) -> None:
        require(self, "alpha", "between 0 and 1")
        require(self, "lm_weight", "a finite number, 0 or more")
        require(self, "length_bonus", "a finite number")

    def stored(self) -> dict[str, float]:
        if not self.reranks:
            return {"hints": float(self.hints)}
        values = {name: float(value) for name, value in vars(self).items() if name not in ("table", "reranks")}
        values = {name: value for name, value in values.items() if value or name == "alpha"}
        return values | (self.table._asdict() if self.table else {})

    @classmethod
    def from_stored(cls, stored: dict[str, float]) -> Self:
        table = {name: stored[name] for name in Evidence._fields if name in stored}
        lm_weight, length_bonus, hints = (stored.get(name, 0.0) for name in ("lm_weight", "length_bonus", "hints"))
        evidence = Evidence(**table) if table else None
        return cls(stored.get("alpha", 1.0), lm_weight, length_bonus, bool(hints), evidence, reranks="alpha" in stored)

    def __str__(self) -> str:
        if self.table == TABLE_ALONE.table:
            return "table alone"
        names = {"alpha": "", "lm_weight": "LM ", "length_bonus": "length "}
        parts = [f"{names[name]}{value:.3g}" for name, value in self.stored().items() if name in names]
        return " ".join(parts + ["hints"] * self.hints + ["table"] * bool(self.table))


LEXICON_ALONE = Weights(1.0, hints=True, reranks=False)
TABLE_ALONE = Weights(1.0, table=Evidence(table_lag=1e6, not_in_table=-1e7))


def terms(hypothesis: Hypothesis, weights: Weights) -> dict[str, float]:
    """The four terms of the noisy channel's score (Yee et al. 2019):

        α·log P(y|x) + (1 − α)·log P(x|y) + lm_weight·log P̂(y) + length_bonus·|y|

    |y| is in characters, which validated better than tokens or words. The first two terms alone are dual inference
    (Xia et al., IJCAI 2017). A term with no weight is 0, even at −∞, and so is one that is not computed yet, which
    makes the sum an upper bound.
    """
    products = {
        "forward_term": (weights.alpha, hypothesis.log_p_y_given_x),
        "reverse_term": (1 - weights.alpha, hypothesis.log_p_x_given_y),
        "lm_term": (weights.lm_weight, hypothesis.log_p_y),
        "length_term": (weights.length_bonus, hypothesis.length),
    }
    if weights.table:
        products["table_term"] = 1.0, sum(map(mul, weights.table, hypothesis.evidence or ()))
    return {name: weight * value if weight and value else 0.0 for name, (weight, value) in products.items()}


def dual_score(hypothesis: Hypothesis, weights: Weights) -> float:
    return sum(terms(hypothesis, weights).values())


def rank(hypotheses: Sequence[Hypothesis], weights: Weights) -> list[Hypothesis]:
    """Best `dual_score` first, but fragments after those and copies last. Equals keep their order."""
    allowed = [one for one in hypotheses if weights.table or one.beam_rank or not one.evidence]
    if weights.table == TABLE_ALONE.table:  # the directions' candidates are too poor even to fall back on
        allowed = [one for one in allowed if not (one.evidence and one.evidence.not_in_table)] or allowed
    scored = (replace(hypothesis, score=dual_score(hypothesis, weights)) for hypothesis in allowed)
    return sorted(scored, key=lambda one: (one.is_copy, one.is_fragment, -(one.score or 0)))


def with_fragments_marked(hypotheses: Sequence[Hypothesis]) -> list[Hypothesis]:
    """Those that are clearly shorter than the candidate which gives the source back best, and clearly worse at that."""
    if not (translations := [one for one in hypotheses if not one.is_copy]):
        return list(hypotheses)
    fullest = max(translations, key=lambda one: one.log_p_x_given_y or 0)
    length, log_p = _FRAGMENT_LENGTH * fullest.length, (fullest.log_p_x_given_y or 0) - _FRAGMENT_NATS
    return [replace(one, is_fragment=one.length < length and (one.log_p_x_given_y or 0) < log_p) for one in hypotheses]


def hypothesis_record(hypothesis: Hypothesis, weights: Weights | None) -> dict[str, Any]:
    """With the terms that add up to its score, if it has one."""
    record = {name: value for name, value in vars(hypothesis).items() if name != "evidence"}
    for name in ("log_p_y", "beam_rank", "is_copy", "is_fragment"):
        if record[name] is None or record[name] is False:
            del record[name]
    parts = terms(hypothesis, weights) if weights and hypothesis.score is not None else {}
    return {"translation_text": record.pop("text"), **record, **parts}


def choose_weights(
    pair: TextPair,
    tgt_lang: str,
    alpha: float | None = None,
    lm_weight: float | None = None,
    length_bonus: float | None = None,
    dual: bool = True,
    untuned: Weights | None = None,
    tuned: dict[str, dict[str, float]] | None = None,
) -> Weights | None:
    """With `alpha`, the given weights alone; without it, the tuned ones under any given. None is plain beam search."""
    direction = pair.translators(tgt_lang)[0]
    if tuned is None:
        tuned = (pair.config.inference_weights or {}) | (pair.config.table_weights if direction.phrases else {})
    stored = tuned.get(direction.label)
    given = {"alpha": alpha, "lm_weight": lm_weight, "length_bonus": length_bonus}
    chosen = {name: value for name, value in given.items() if value is not None}
    if not dual:
        if chosen:
            name = next(iter(chosen))
            raise InputError(f"{name} is a weight of dual inference, which no_dual turns off. Give one of the two.")
        return None
    if alpha is None and stored and "alpha" in stored:
        usual = Weights.from_stored(stored)
    elif alpha is None and untuned:
        usual = untuned
    elif chosen:
        usual = Weights(1.0)
    else:
        return None
    weights = replace(usual, **chosen)  # type: ignore[arg-type]
    if weights.lm_weight and not pair.lms:
        raise InputError("lm_weight needs language models, and this pair has none. Give alpha alone, or tune it again.")
    return weights


def choose_list_weights(
    pair: TextPair, tgt_lang: str, alpha: float | None, lm_weight: float | None, length_bonus: float | None
) -> Weights:
    """For other systems' candidates: those tuned on such lists, or else mostly the reverse direction's opinion.

    The weights of the pair's own beams will not do. The forward direction charges so much for each word that it would
    not have chosen itself that it prefers a fragment to a person's translation.
    """
    tuned = pair.config.list_weights
    weights = choose_weights(pair, tgt_lang, alpha, lm_weight, length_bonus, untuned=Weights(0.1), tuned=tuned)
    assert weights is not None
    return weights
