"""From monolingual sentences to weighted training examples, by the round trip or by the dual game.

s is a sentence and m a middle translation of it. The translator gives P(m|s), and the reconstructor P(s|m).
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch

from hf_dual.data.mixing import chunks
from hf_dual.inference.engines import EngineChoice
from hf_dual.inference.sampling import sample
from hf_dual.inference.search import length_limit
from hf_dual.inference.translation import decode
from hf_dual.models.pair import DualModel
from hf_dual.processes import map_shared
from hf_dual.training import rewards
from hf_dual.training.arguments import SemiTrainingArguments

_ENGINE = EngineChoice(caches=False)  # these weights are gone in a few steps


class Weighted(NamedTuple):
    """Its loss is `likelihood` times the smoothed −log P(target|source), less `reward` times log P(target|source)."""

    source: list[int]
    target: list[int]
    likelihood: float
    reward: float


Lesson = tuple[list[Weighted], list[Weighted]]  # what one sentence teaches x→y, and y→x


class _Trip(NamedTuple):
    source: list[int]  # s and m in the translator's tokens
    middle: list[int]
    text: str
    back: tuple[list[int], ...]  # m and s in the reconstructor's tokens
    log_p_m: float = 0.0
    log_p_s_given_m: float = 0.0
    lm_tokens: int = 1


class Teacher:
    """For sentences of one language: `side` 0 is x and 1 is y."""

    def __init__(self, pair: DualModel, side: int, args: SemiTrainingArguments) -> None:
        self.pair, self.side, self.args = pair, side, args
        self.translator, self.reconstructor = pair.translators(pair.config.languages[1 - side])

    def lessons(self, sentences: Sequence[str], seed: Sequence[int]) -> tuple[list[Lesson], dict[str, float]]:
        """One for each sentence that is not too long, and figures for the log. Every process does a share."""
        groups = [trips for trips in map_shared(partial(self._travel, seed), list(enumerate(sentences))) if trips]
        return self.weigh(groups) if groups else ([], {})

    def trips(self, sentences: Sequence[str], middles: Sequence[Sequence[list[int]]]) -> list[list[_Trip]]:
        """Each sentence's K `middles` with all that their rewards need."""
        translator, reconstructor, k = self.translator, self.reconstructor, self.args.num_middles
        texts = decode(translator, [ids for some in middles for ids in some])
        repeated = [sentence for sentence in sentences for _ in range(k)]
        lm = self.pair.lms[1 - self.side] if self.args.method == "game" else None
        backs = reconstructor.encode(list(zip(texts, repeated, strict=True)))
        for_lm = lm.encode(texts) if lm else []
        for row, back in enumerate(backs):
            # A translation that the other models cannot read counts as an empty one.
            if not reconstructor.fits(back) or (lm and not lm.fits(for_lm[row])):
                texts[row], backs[row] = "", (*reconstructor.encode_sources([""]), back[1])
                if lm:
                    (for_lm[row],) = lm.encode([""])
        columns: list[Sequence[Any]] = [
            translator.encode_sources(repeated),
            [ids for some in middles for ids in some],
            texts,
            backs,
        ]
        if lm:
            columns += [lm.score_examples(for_lm), _ENGINE.open(reconstructor).score(backs)]
            columns.append([len(ids) for (ids,) in for_lm])
        return list(chunks((_Trip(*values) for values in zip(*columns, strict=True)), k))

    def weigh(self, groups: Sequence[list[_Trip]]) -> tuple[list[Lesson], dict[str, float]]:
        args, k = self.args, self.args.num_middles

        def table(value: Callable[[_Trip], float]) -> torch.Tensor:
            return torch.tensor([[value(trip) for trip in trips] for trips in groups], dtype=torch.double)

        s_tokens, is_empty = table(lambda trip: len(trip.back[1])), table(lambda trip: not trip.text)
        lengths = table(lambda trip: len(trip.middle))
        figures = {"middle_tokens": lengths, "middle_length_ratio": lengths / s_tokens, "middle_empty": is_empty}
        likelihoods, gains = (1 - is_empty) / k, torch.zeros_like(lengths)
        if args.method == "game":
            parts = table(lambda trip: trip.log_p_m), table(lambda trip: trip.log_p_s_given_m)
            if not args.paper_update:
                parts = rewards.per_token(*parts, table(lambda trip: trip.lm_tokens), s_tokens)
            total = rewards.reward(*parts, args.lm_reward_weight)
            figures |= {"reward_lm": parts[0], "reward_reconstruction": parts[1], "reward": total}
            gains = args.policy_weight * (total if args.paper_update else rewards.advantage(total)) / k
            likelihoods = torch.full_like(lengths, (1 - args.lm_reward_weight) / k)
        lessons = list(map(self._lesson, groups, likelihoods.tolist(), gains.tolist()))
        return lessons, {name: values.mean().item() for name, values in figures.items()}

    def _lesson(self, trips: list[_Trip], likelihoods: list[float], gains: list[float]) -> Lesson:
        """Equal translations become one example."""
        backs: defaultdict[tuple[int, ...], float] = defaultdict(float)
        middles: defaultdict[tuple[int, ...], float] = defaultdict(float)
        source, (_, original) = trips[0].source, trips[0].back
        chosen = length_limit(self.translator, source) - 1  # an EOS after so many tokens was forced
        for trip, likelihood, gain in zip(trips, likelihoods, gains, strict=True):
            backs[tuple(trip.back[0])] += likelihood
            middles[tuple(trip.middle[:chosen])] += gain
        there = [Weighted(source, list(middle), 0.0, gain) for middle, gain in middles.items() if gain]
        back = [Weighted(list(middle), original, likelihood, 0.0) for middle, likelihood in backs.items()]
        return (back, there) if self.side else (there, back)

    def _travel(self, seed: Sequence[int], numbered: Sequence[tuple[int, str]]) -> list[list[_Trip]]:
        """No trips for a sentence that is too long for either model."""
        translator, args, k = self.translator, self.args, self.args.num_middles
        encoded = zip(
            numbered,
            translator.encode_sources([text for _, text in numbered]),
            self.reconstructor.encode([("", text) for _, text in numbered]),
            strict=True,
        )
        sources = {
            number: ids
            for (number, _), ids, back in encoded
            if len(ids) <= translator.max_length and self.reconstructor.fits(back)
        }
        middles: list[list[list[int]]]
        if args.middle != "beam":
            seeds = [(*seed, number, draw) for number in sources for draw in range(k)]
            repeated = [ids for ids in sources.values() for _ in range(k)]
            temperature = args.temperature if args.middle == "sample" else 0
            middles = list(chunks(sample(translator, repeated, seeds, temperature), k))
        else:
            beams = max(k, args.middle_beams)
            found = _ENGINE.open(translator).search(list(sources.values()), beams, lambda done: None)
            middles = [[beam[draw % len(beam)].ids for draw in range(k)] for beam in found]
        texts = [text for number, text in numbered if number in sources]
        trips = dict(zip(sources, self.trips(texts, middles), strict=True))
        return [trips.get(number, []) for number, _ in numbered]
