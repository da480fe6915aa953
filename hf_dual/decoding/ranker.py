"""The one ranker: the candidate that breaks the fewest constraints wins, and of those the one with the best score.

The score is a weighted sum of features. With its first four it is the noisy channel's (Yee et al. 2019),

    α·log P(y|x) + (1 − α)·log P(x|y) + lm_weight·log P̂(y) + length_bonus·|y|

and with the first two alone it is dual inference (Xia et al., IJCAI 2017).
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from hf_dual.decoding.candidates import FORWARD, LENGTH, LM, REVERSE, TABLE_FEATURES, Candidate
from hf_dual.errors import InputError
from hf_dual.models.base import BaseDualModel
from hf_dual.settings import Finite, Share, Weight, check

# The gravest comes first. `text.constraints` checks all but the last three.
CONSTRAINTS = ("empty", "lost_placeholder", "too_short", "repetition", "lost_figure", "changed_number")
CONSTRAINTS += ("unknown_character", "invented_markup", "copy", "fragment", "outsider")  # type: ignore[assignment]
_TERMS = {FORWARD: "forward_term", REVERSE: "reverse_term", LM: "lm_term", LENGTH: "length_term"}
_STORED = {"alpha": FORWARD, "lm_weight": LM, "length_bonus": LENGTH} | {name: name for name in TABLE_FEATURES}
_SHORTLIST = 4  # candidates of a sentence; with all 28, validation BLEU is no more than 0.1 higher


@dataclass(frozen=True)
class Ranker:
    """Without weights it is plain beam search, which keeps the beam's order and takes a copy like any translation."""

    weights: Mapping[str, float] = field(default_factory=dict)  # by feature
    uses_lexicon: bool = False  # whether each direction reads its source with lexicon substitution
    generators: tuple[str, ...] = ("beam",)  # whose candidates it ranks: "beam", "table" or both
    ignored: frozenset[str] = frozenset()  # constraints
    first_pass: Mapping[str, float] = field(default_factory=dict)  # weights of the features that cost nothing

    def shortlisted(self, candidates: list[Candidate]) -> list[Candidate]:
        """All but the best few of the first pass are marked as outsiders, which the models then need not score."""
        if not self.first_pass:
            return candidates
        first = Ranker(self.first_pass)
        best = sorted(candidates, key=lambda own: (bool(own.violations), -first.score(own)))[:_SHORTLIST]
        texts = {candidate.text for candidate in best}
        return [
            own
            if own.text in texts
            else Candidate(own.text, own.features, own.beam_rank, own.violations | {"outsider"})
            for own in candidates
        ]

    def score(self, candidate: Candidate) -> float:
        """A feature without weight adds 0, even at −∞. So does one not yet computed, which gives an upper bound."""
        return sum(weight * candidate.value(name) for name, weight in self.weights.items() if weight)

    def scored(self, candidate: Candidate) -> Candidate:
        return replace(candidate, score=self.score(candidate)) if self.weights else candidate

    def violations(self, candidate: Candidate) -> tuple[bool, ...]:
        """For each constraint, whether the candidate breaks it and that counts."""
        broken = candidate.violations - self.ignored - (frozenset() if self.weights else {"copy"})
        return tuple(map(broken.__contains__, CONSTRAINTS))

    def ranked(self, scored: Iterable[Candidate]) -> list[Candidate]:
        """Best first. Equals keep their order."""
        return sorted(scored, key=lambda candidate: (self.violations(candidate), -(candidate.score or 0)))

    def record(self, candidate: Candidate) -> dict[str, Any]:
        """A candidate as JSON, with the terms that add up to its score."""
        record = {name: getattr(candidate, name) for name in (FORWARD, REVERSE, "score")}
        record |= {
            name: value for name in (LM, "beam_rank", "is_copy", "is_fragment") if (value := getattr(candidate, name))
        }
        terms = dict.fromkeys(_TERMS.values(), 0.0)
        for name, weight in self.weights.items():
            term = _TERMS.get(name, "table_term")
            terms[term] = terms.get(term, 0.0) + (weight * candidate.value(name) if weight else 0.0)
        return {"translation_text": candidate.text} | record | ({} if candidate.score is None else terms)

    def stored(self) -> dict[str, float]:
        """As a config and a table of results have it."""
        stored = {name: float(self.weights[feature]) for name, feature in _STORED.items() if feature in self.weights}
        stored |= {f"first_{name}": float(weight) for name, weight in self.first_pass.items()}
        stored |= {"hints": float(self.uses_lexicon), "table_alone": float("beam" not in self.generators)}
        return {name: value for name, value in stored.items() if value or name in ("alpha", *TABLE_FEATURES)}

    @classmethod
    def from_stored(cls, stored: Mapping[str, float]) -> Self:
        weights = {feature: stored[name] for name, feature in _STORED.items() if name in stored}
        weights |= {REVERSE: 1 - stored["alpha"]} if "alpha" in stored else {}
        generators = ("beam",) * ("table_alone" not in stored) + ("table",) * ("table_lag" in stored)
        first_pass = {name.removeprefix("first_"): stored[name] for name in stored if name.startswith("first_")}
        return cls(weights, bool(stored.get("hints")), generators, first_pass=first_pass)

    def __str__(self) -> str:
        if "beam" not in self.generators:
            return "table alone"
        names = {"alpha": "", "lm_weight": "LM ", "length_bonus": "length "}
        parts = [f"{names[name]}{value:.3g}" for name, value in self.stored().items() if name in names]
        return " ".join(parts + ["lexicon"] * self.uses_lexicon + ["table"] * ("table" in self.generators)) or "off"


TABLE_ALONE = Ranker({"table_lag": 1.0}, generators=("table",))


@dataclass(frozen=True)
class GivenWeights:
    """What a user says of the ranker. With `alpha` these alone count, and without it they change the tuned ones."""

    alpha: Share | None = None
    lm_weight: Weight | None = None
    length_bonus: Finite | None = None
    dual: bool = True

    def for_beams(self, model: BaseDualModel, tgt_lang: str, has_table: bool = True, untuned: Any = None) -> Ranker:
        direction = model.translators(tgt_lang)[0]
        tuned = model.config.inference_weights | (model.config.table_weights if has_table and direction.phrases else {})
        return self._over(tuned.get(direction.label) or untuned or {}, model)

    def for_lists(self, model: BaseDualModel, tgt_lang: str) -> Ranker:
        """For other systems' candidates: the weights tuned on such lists, or else mostly the reverse direction.

        log P(y|x) favours short outputs when it scores another system's translations, so it gets little weight.
        """
        ranker = self._over(model.config.list_weights.get(model.config.direction(tgt_lang), {"alpha": 0.1}), model)
        return ranker if self.alpha is None else replace(ranker, ignored=frozenset({"fragment"}))

    def _over(self, tuned: Mapping[str, float], model: BaseDualModel) -> Ranker:
        check(self, prefix="")
        given = {name: value for name, value in vars(self).items() if value is not None and name != "dual"}
        if given and not self.dual:
            raise InputError(
                f"{min(given)} is a weight of dual inference, which no_dual turns off. Give one of the two."
            )
        stored = {"alpha": 1.0} if given else {}
        stored |= {**(tuned if self.dual and self.alpha is None else {}), **given}
        if stored.get("lm_weight") and not model.lms:
            raise InputError(
                "lm_weight needs language models, and this model has none. Give alpha alone, or tune it again."
            )
        return Ranker.from_stored(stored)
