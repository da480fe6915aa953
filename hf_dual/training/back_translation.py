"""From monolingual sentences to weighted synthetic examples, by the round trip or by the dual game.

s is a sentence and m a translation of it. The direction that writes m gives P(m|s), and its reverse P(s|m).
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple
from zlib import crc32

import torch

from hf_dual import losses
from hf_dual.data.mixing import chunks
from hf_dual.dual_model.model import DualModel
from hf_dual.engines.choice import open_engines
from hf_dual.models.base import Example
from hf_dual.models.direction import Direction
from hf_dual.models.engine import TorchEngine
from hf_dual.runtime.processes import map_shared
from hf_dual.training.arguments import DualSemiArguments


class SyntheticExample(NamedTuple):
    """Its loss is `likelihood` times the smoothed −log P(target|source), less `reward` times log P(target|source)."""

    source: list[int]
    target: list[int]
    likelihood: float
    reward: float


class Synthetic(NamedTuple):
    """The examples that one sentence gives each direction."""

    xy: list[SyntheticExample]
    yx: list[SyntheticExample]


class Rollout(NamedTuple):
    there: Example  # from s to m, as it was generated
    back: Example  # from m to s, in the reverse direction's tokens
    text: str  # of m
    log_p_m: float = 0.0
    log_p_s_given_m: float = 0.0
    lm_tokens: int = 1


class BackTranslator:
    """For the sentences that `direction` of the dual model translates."""

    table: Callable[[list[str]], list[str]] | None = None  # which translates in the direction's place

    def __init__(self, model: DualModel, direction: Direction, args: DualSemiArguments) -> None:
        self.model, self.args = model, args
        self.direction, self.reverse = model.translators(direction.target_lang)

    def examples(self, sentences: Sequence[str], seed: Sequence[int]) -> tuple[list[Synthetic], dict[str, float]]:
        """Those of each sentence that is not too long, and figures for the log. Every process does a share."""
        groups = [group for group in map_shared(partial(self._generate, seed), list(enumerate(sentences))) if group]
        return self.weigh(groups) if groups else ([], {})

    def rollouts(self, sentences: Sequence[str], translations: Sequence[Sequence[list[int]]]) -> list[list[Rollout]]:
        """Each sentence's K `translations`, with all that their rewards need."""
        generated, reverse = [ids for some in translations for ids in some], self.reverse
        texts, repeated = self.direction.decode(generated), [s for s in sentences for _ in range(self.args.num_samples)]
        lm = self.model.language_model(self.direction.target_lang) if self.args.method == "game" else None
        backs = reverse.encode(list(zip(self._partly_substituted(texts), repeated, strict=True)))
        for_lm = lm.encode(texts) if lm else []
        for row, back in enumerate(backs):
            # A translation that the other models cannot read counts as an empty one.
            if not reverse.fits(back) or (lm and not lm.fits(for_lm[row])):
                texts[row], (backs[row],) = "", reverse.encode([("", repeated[row])])
                for_lm[row : row + 1] = lm.encode([""]) if lm else []
        columns: list[Any] = [map(Example, self.direction.encode_sources(repeated), generated), backs, texts]
        if lm:
            columns += [lm.score_examples(for_lm), self._on_engines()[1].score_examples(backs)]
            columns.append([len(example.target) for example in for_lm])
        return list(chunks(map(Rollout, *columns), self.args.num_samples))

    def weigh(self, groups: Sequence[list[Rollout]]) -> tuple[list[Synthetic], dict[str, float]]:
        args, k = self.args, self.args.num_samples

        def table(value: Callable[[Rollout], float]) -> torch.Tensor:
            return torch.tensor([list(map(value, group)) for group in groups], dtype=torch.double)

        s_tokens, is_empty = table(lambda rollout: len(rollout.back.target)), table(lambda rollout: not rollout.text)
        lengths = table(lambda rollout: len(rollout.there.target))
        shape = {"tokens": lengths, "length_ratio": lengths / s_tokens, "empty": is_empty}
        figures = {f"back_translation_{name}": values for name, values in shape.items()}
        likelihoods, gains = (1 - is_empty) / k, torch.zeros_like(lengths)
        if args.method == "game":
            parts = table(lambda rollout: rollout.log_p_m), table(lambda rollout: rollout.log_p_s_given_m)
            if not args.paper_update:
                parts = losses.per_token(*parts, table(lambda rollout: rollout.lm_tokens), s_tokens)
            total = losses.reward(*parts, args.lm_reward_weight)
            figures |= {"reward_lm": parts[0], "reward_reconstruction": parts[1], "reward": total}
            gains = args.policy_weight * (total if args.paper_update else losses.advantage(total)) / k
            likelihoods = torch.full_like(lengths, (1 - args.lm_reward_weight) / k)
        examples = list(map(self._merge, groups, likelihoods.tolist(), gains.tolist()))
        return examples, {name: values.mean().item() for name, values in figures.items()}

    def _on_engines(self) -> tuple[Any, Any]:
        """The direction and its reverse, with the weights that they have now."""
        return open_engines(self.model).translators(self.direction.target_lang)

    def _partly_substituted(self, texts: list[str]) -> list[str]:
        """Which ones follows from the text, so it is the same in any batch and any process."""
        if not self.args.hint_share:
            return texts
        draws = (crc32(text.encode()) / 2**32 for text in texts)
        both = zip(texts, self.reverse.substituted(texts), draws, strict=True)
        return [substituted if draw < self.args.hint_share else text for text, substituted, draw in both]

    def _merge(self, group: list[Rollout], likelihoods: list[float], gains: list[float]) -> Synthetic:
        """Equal translations become one example."""
        backs: defaultdict[tuple[int, ...], float] = defaultdict(float)
        theres: defaultdict[tuple[int, ...], float] = defaultdict(float)
        source, original = group[0].there.source, group[0].back.target
        chosen = self.direction.length_limit(source) - 1  # an EOS after so many tokens was forced
        for rollout, likelihood, gain in zip(group, likelihoods, gains, strict=True):
            backs[tuple(rollout.back.source)] += likelihood
            theres[tuple(rollout.there.target[:chosen])] += gain
        there = [SyntheticExample(source, list(ids), 0.0, gain) for ids, gain in theres.items() if gain]
        back = [SyntheticExample(list(ids), original, likelihood, 0.0) for ids, likelihood in backs.items()]
        return Synthetic(**{self.direction.name: there, self.reverse.name: back})

    def _generate(self, seed: Sequence[int], numbered: Sequence[tuple[int, str]]) -> list[list[Rollout]]:
        """No rollouts for a sentence that is too long for either direction."""
        direction, args, k, texts = self.direction, self.args, self.args.num_samples, dict(numbered)
        backs = self.reverse.encode([("", text) for text in texts.values()])
        # The game's gradient is that of the very source which the samples were drawn for.
        read = (
            direction.substituted(list(texts.values())) if args.hint_share and args.method != "game" else texts.values()
        )
        encoded = zip(texts, direction.encode_sources(list(read)), backs, strict=True)
        sources = {
            n: ids for n, ids, back in encoded if len(ids) <= direction.max_source_length and self.reverse.fits(back)
        }
        if self.table:
            written = direction.encode_targets(self.table([texts[number] for number in sources]))
            translations = [[ids] * k for ids in written]
        elif args.back_translation == "beam":
            beams = self._on_engines()[0].engine.search(list(sources.values()), max(k, args.back_translation_beams))
            translations = [[beam[draw % len(beam)].ids for draw in range(k)] for beam in beams]
        else:
            seeds = [(*seed, number, draw) for number in sources for draw in range(k)]
            temperature = args.temperature if args.back_translation == "sample" else 0
            repeated = [ids for ids in sources.values() for _ in range(k)]
            translations = list(chunks(TorchEngine(direction).sample(repeated, seeds, temperature), k))
        groups = dict(zip(sources, self.rollouts([texts[number] for number in sources], translations), strict=True))
        return [groups.get(number, []) for number in texts]
