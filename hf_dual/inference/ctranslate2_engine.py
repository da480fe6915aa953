"""The CTranslate2 engine, for Marian models. It finds the candidates that `generate` finds, several times faster."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

from hf_dual.data.batching import Example, token_batches
from hf_dual.inference.conversion import converted
from hf_dual.inference.search import Found, length_limit, most_sentences
from hf_dual.models.scorers import Translator

# Of one batch: source tokens × beams in a search, and tokens on the longer side in scoring.
_CPU_TOKENS, _CPU_SCORING_TOKENS, _GPU_FACTOR = 2048, 256, 32
# CTranslate2 stops at `patience` beams' worth of finished hypotheses, and `generate` once no beam looks promising.
# So the search is left to run on, and its output is cut where `generate` would have stopped.
_PATIENCE = 2
_LATE_HYPOTHESES = 2  # whose prefixes are scored to find that step


class CTranslate2Engine:
    def __init__(self, translator: Translator, compute_type: str, caches: bool, batch_size: int | None) -> None:
        device, generation = translator.model.device, translator.model.generation_config
        self.translator, self.eos = translator, translator.tokenizer.eos_token_id
        self.batch_size = batch_size
        self.scale = 1 if device.type == "cpu" else _GPU_FACTOR
        self.banned = [_tokens(ids) for ids in generation.bad_words_ids or () if ids != [self.eos]]
        self.length_penalty = 1.0 if generation.length_penalty is None else generation.length_penalty
        self.stops_early = generation.early_stopping is True
        self.model = converted(translator, compute_type, caches)

    def score(self, examples: Sequence[Example]) -> list[float]:
        fitting = [example for example in examples if self.translator.fits(example)]
        scores = map(math.fsum, self._token_log_probs(fitting))
        return [next(scores) if self.translator.fits(example) else math.nan for example in examples]

    def search(
        self, sources: Sequence[list[int]], num_beams: int, on_batch: Callable[[int], object]
    ) -> list[list[Found]]:
        """Each source's hypotheses, best first by log-probability per token."""
        rows = most_sentences(self.translator, num_beams, self.batch_size)
        batches = token_batches([len(ids) for ids in sources], self.scale * _CPU_TOKENS // num_beams, rows)
        beams = self._run(sources, batches, num_beams, on_batch)
        # A batch has one limit, so a sentence that went beyond its own is searched again, alone.
        too_long = [
            index
            for batch in batches
            for index in batch
            if max(len(ids) for ids, _ in beams[index]) >= self._limit(sources[index]) < self._limit(sources[batch[-1]])
        ]
        beams |= self._run(sources, [[index] for index in too_long], num_beams, lambda done: None)
        finished = [self._end_with_eos(source, beams[index]) for index, source in enumerate(sources)]
        if num_beams > 1 and not self.stops_early:
            finished = self._as_generate_stops(sources, finished, num_beams)
        # Banning a token changes the others' probabilities, and a greedy search is not asked for any.
        trusted = num_beams > 1 and not self.banned
        return [[Found(ids, log_p if trusted else None) for ids, log_p in beam[:num_beams]] for beam in finished]

    def _limit(self, source: list[int]) -> int:
        return length_limit(self.translator, source)

    def _run(
        self, sources: Sequence[list[int]], batches: list[list[int]], num_beams: int, on_batch: Callable[[int], object]
    ) -> dict[int, list[tuple[list[int], float]]]:
        patience = 1 if num_beams == 1 or self.stops_early else _PATIENCE
        beams = {}
        pending: deque[tuple[list[int], list[Any]]] = deque()
        for number, batch in enumerate(reversed(batches), start=1):  # the longest first, so the cores end together
            results = self.model.translate_batch(
                [_tokens(sources[index]) for index in batch],
                asynchronous=True,
                beam_size=num_beams,
                patience=patience,
                num_hypotheses=patience * num_beams,
                length_penalty=self.length_penalty,
                suppress_sequences=self.banned,
                max_input_length=0,
                min_decoding_length=0,
                max_decoding_length=self._limit(sources[batch[-1]]) - 1,
                return_end_token=True,
                return_scores=num_beams > 1,
            )
            pending.append((batch, results))
            while pending and (number == len(batches) or len(pending) > 2 * self.model.num_translators):
                done, results = pending.popleft()
                for index, result in zip(done, (result.result() for result in results), strict=True):
                    beams[index] = [
                        ([*map(int, tokens)], score * len(tokens) ** self.length_penalty)
                        for tokens, score in zip(result.hypotheses, result.scores or [0.0], strict=True)
                    ]
                on_batch(len(done))
        return beams

    def _end_with_eos(self, source: list[int], beam: list[tuple[list[int], float]]) -> list[tuple[list[int], float]]:
        """CTranslate2 cuts a hypothesis at the limit without paying for EOS."""
        if not (cut := [[*ids, self.eos] for ids, _ in beam if ids[-1:] != [self.eos]]):
            return beam
        ended = [(ids, log_p) for ids, log_p in beam if ids[-1:] == [self.eos]]
        ended += zip(cut, self.score([(source, ids) for ids in cut]), strict=True)
        return sorted(ended, key=lambda hypothesis: -hypothesis[1] / len(hypothesis[0]) ** self.length_penalty)

    def _as_generate_stops(
        self, sources: Sequence[list[int]], beams: list[list[tuple[list[int], float]]], num_beams: int
    ) -> list[list[tuple[list[int], float]]]:
        stops = [self._last_step(beam, num_beams, {}) for beam in beams]
        late = [
            (index, position)
            for index, (beam, stop) in enumerate(zip(beams, stops, strict=True))
            if any(len(ids) > stop for ids, _ in beam[:num_beams])
            for position in [position for position, (ids, _) in enumerate(beam) if len(ids) > stop][:_LATE_HYPOTHESES]
        ]
        prefixes: defaultdict[int, dict[int, list[float]]] = defaultdict(dict)
        examples = [(sources[index], beams[index][position][0]) for index, position in late]
        for (index, position), log_probs in zip(late, self._token_log_probs(examples), strict=True):
            prefixes[index][position] = list(accumulate(log_probs))
        for index, known in prefixes.items():
            stops[index] = self._last_step(beams[index], num_beams, known)
        return [[one for one in beam if len(one[0]) <= stop] for beam, stop in zip(beams, stops, strict=True)]

    def _last_step(self, beam: list[tuple[list[int], float]], num_beams: int, prefixes: dict[int, list[float]]) -> int:
        """The first step at which the best running beam, if it ended for free, would not be among the best finished.

        A hypothesis whose `prefixes` are not known counts with its final score, which is lower.
        """
        lengths = sorted(len(ids) for ids, _ in beam)
        for step in range(lengths[min(num_beams, len(lengths)) - 1], lengths[-1]):
            ids, log_p = [hypothesis for hypothesis in beam if len(hypothesis[0]) <= step][num_beams - 1]
            running = max(
                prefixes[position][step - 1] if position in prefixes else total
                for position, (tokens, total) in enumerate(beam)
                if len(tokens) > step
            )
            if running / step**self.length_penalty <= log_p / len(ids) ** self.length_penalty:
                return step
        return lengths[-1]

    def _token_log_probs(self, examples: Sequence[Example]) -> list[list[float]]:
        budget = min(self.scale * _CPU_SCORING_TOKENS, self.translator.scoring_tokens)
        batches = token_batches([max(map(len, example)) for example in examples], budget, self.batch_size)
        running: dict[int, Any] = {}
        for batch in batches:
            sources, targets = [_tokens(examples[i][0]) for i in batch], [_tokens(examples[i][1][:-1]) for i in batch]
            results = self.model.score_batch(sources, targets, max_input_length=0, asynchronous=True)  # it adds EOS
            running |= dict(zip(batch, results, strict=True))
        return [running[index].result().log_probs for index in range(len(examples))]


def _tokens(ids: list[int]) -> list[str]:
    return list(map(str, ids))
