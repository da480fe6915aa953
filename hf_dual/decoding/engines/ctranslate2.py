"""The CTranslate2 engine. It finds the candidates that `generate` finds, several times faster."""

from collections import defaultdict, deque
from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

from hf_dual.data.batching import token_batches
from hf_dual.models.examples import BeamHypothesis, Example
from hf_dual.models.texts import MOST_LOGITS, Tally, TextDirection

Beam = list[tuple[list[int], float]]  # hypotheses with their log-probabilities

# Of one batch: source tokens × beams in a search, and tokens on the longer side in scoring.
_CPU_TOKENS, _CPU_SCORING_TOKENS, _GPU_FACTOR = 2048, 256, 32
# CTranslate2 stops at `patience` beams' worth of finished hypotheses, and `generate` once no beam looks promising.
# So the search is left to run on, and its output is cut where `generate` would have stopped.
_PATIENCE = 2
_LATE_HYPOTHESES = 2  # whose prefixes are scored to find that step


class SearchSettings(NamedTuple):
    """Those of a model's `generate` that CTranslate2 can follow."""

    banned: list[list[int]]
    length_penalty: float
    stops_early: bool


class Names:
    """CTranslate2 takes and gives tokens. A conversion for this process alone has each id as its own token."""

    def read(self, ids: Sequence[int]) -> list[str]:
        return list(map(str, ids))

    def written(self, ids: Sequence[int]) -> list[str]:
        return list(map(str, ids))

    def ids(self, written: Sequence[str]) -> list[int]:
        return list(map(int, written))


class CTranslate2Engine:
    def __init__(
        self, direction: TextDirection, model: Any, settings: SearchSettings, names: Names | None = None
    ) -> None:
        self.direction, self.eos, self._limit = direction, direction.eos, direction.length_limit
        self.model, self.names = model, names or Names()
        self.tag = direction.prompt[1:]  # CTranslate2 is given it as the start of every translation
        self.scale = 1 if model.device == "cpu" else _GPU_FACTOR
        self.banned = [self.names.written(ids) for ids in settings.banned]
        self.length_penalty, self.stops_early = settings.length_penalty, settings.stops_early

    def score_examples(self, examples: Sequence[Example], max_rows: int | None = None) -> list[float]:
        return self.direction.summed(examples, partial(self.score_tokens, max_rows=max_rows))

    def search(
        self,
        sources: Sequence[list[int]],
        num_beams: int,
        max_rows: int | None = None,
        on_batch: Tally = int,
        no_repeat: int = 0,
    ) -> list[list[BeamHypothesis]]:
        """Each source's hypotheses, best first by log-probability per token."""
        batches = self.direction.search_batches(sources, num_beams, self.scale * _CPU_TOKENS, max_rows)
        beams = self._run(sources, batches, num_beams, on_batch, no_repeat)
        # A batch has one limit, so a sentence that went beyond its own is searched again, alone.
        too_long = [
            index
            for batch in batches
            for index in batch
            if max(len(ids) for ids, _ in beams[index]) >= self._limit(sources[index]) < self._limit(sources[batch[-1]])
        ]
        beams |= self._run(sources, [[index] for index in too_long], num_beams, int, no_repeat)
        finished = [self._end_with_eos(source, beams[index]) for index, source in enumerate(sources)]
        if num_beams > 1 and not self.stops_early:
            finished = self._as_generate_stops(sources, finished, num_beams)
        # Banning a token changes the others' probabilities, and a greedy search is not asked for any.
        trusted = num_beams > 1 and not self.banned and not no_repeat
        return [[BeamHypothesis(ids, p if trusted else None) for ids, p in beam[:num_beams]] for beam in finished]

    def _run(
        self, sources: Sequence[list[int]], batches: list[list[int]], num_beams: int, on_batch: Tally, no_repeat: int
    ) -> dict[int, Beam]:
        patience = 1 if num_beams == 1 or self.stops_early else _PATIENCE
        beams = {}
        pending: deque[tuple[list[int], list[Any]]] = deque()
        for number, batch in enumerate(reversed(batches), start=1):  # the longest first, so the cores end together
            results = self.model.translate_batch(
                [self.names.read(sources[index]) for index in batch],
                [self.names.written(self.tag)] * len(batch) if self.tag else None,
                asynchronous=True,
                beam_size=num_beams,
                patience=patience,
                num_hypotheses=patience * num_beams,
                length_penalty=self.length_penalty,
                suppress_sequences=self.banned,
                no_repeat_ngram_size=no_repeat,
                max_input_length=0,
                min_decoding_length=0,
                max_decoding_length=self._limit(sources[batch[-1]]) - 1 + len(self.tag),
                return_end_token=True,
                return_scores=num_beams > 1,
            )
            pending.append((batch, results))
            while pending and (number == len(batches) or len(pending) > 2 * self.model.num_translators):
                done, results = pending.popleft()
                for index, result in zip(done, (result.result() for result in results), strict=True):
                    beams[index] = [
                        (self.names.ids(tokens[len(self.tag) :]), score * len(tokens) ** self.length_penalty)
                        for tokens, score in zip(result.hypotheses, result.scores or [0.0], strict=True)
                    ]
                on_batch(len(done))
        return beams

    def _end_with_eos(self, source: list[int], beam: Beam) -> Beam:
        """CTranslate2 cuts a hypothesis at the limit without paying for EOS."""
        if not (cut := [[*ids, self.eos] for ids, _ in beam if ids[-1:] != [self.eos]]):
            return beam
        ended = [(ids, log_p) for ids, log_p in beam if ids[-1:] == [self.eos]]
        ended += zip(cut, self.score_examples([Example(source, ids) for ids in cut]), strict=True)
        return sorted(ended, key=lambda hypothesis: -hypothesis[1] / self._divisor(len(hypothesis[0])))

    def _as_generate_stops(self, sources: Sequence[list[int]], beams: list[Beam], num_beams: int) -> list[Beam]:
        stops = [self._last_step(beam, num_beams, {}) for beam in beams]
        late = [
            (index, position)
            for index, (beam, stop) in enumerate(zip(beams, stops, strict=True))
            if any(len(ids) > stop for ids, _ in beam[:num_beams])
            for position in [position for position, (ids, _) in enumerate(beam) if len(ids) > stop][:_LATE_HYPOTHESES]
        ]
        prefixes: defaultdict[int, dict[int, list[float]]] = defaultdict(dict)
        examples = [Example(sources[index], beams[index][position][0]) for index, position in late]
        for (index, position), log_probs in zip(late, self.score_tokens(examples), strict=True):
            prefixes[index][position] = list(accumulate(log_probs))
        for index, known in prefixes.items():
            stops[index] = self._last_step(beams[index], num_beams, known)
        return [[one for one in beam if len(one[0]) <= stop] for beam, stop in zip(beams, stops, strict=True)]

    def _last_step(self, beam: Beam, num_beams: int, prefixes: dict[int, list[float]]) -> int:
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
            if running / self._divisor(step) <= log_p / self._divisor(len(ids)):
                return step
        return lengths[-1]

    def _divisor(self, tokens: int) -> float:
        """Both libraries count a forced tag in the length."""
        return (tokens + len(self.tag)) ** self.length_penalty

    def score_tokens(self, examples: Sequence[Example], max_rows: int | None = None) -> list[list[float]]:
        budget = min(self.scale * _CPU_SCORING_TOKENS, MOST_LOGITS // self.direction.vocab_size)
        batches = token_batches([max(map(len, example)) for example in examples], budget, max_rows)
        running: dict[int, Any] = {}
        for batch in batches:
            sources = [self.names.read(examples[index].source) for index in batch]
            targets = [self.names.written(self.tag + examples[index].target[:-1]) for index in batch]
            results = self.model.score_batch(sources, targets, max_input_length=0, asynchronous=True)  # it adds EOS
            running |= dict(zip(batch, results, strict=True))
        return [running[index].result().log_probs[len(self.tag) :] for index in range(len(examples))]
