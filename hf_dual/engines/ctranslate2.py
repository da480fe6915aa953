"""The engines that run a converted model on CTranslate2, be it an export's or one converted for this process."""

import json
import math
import os
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from hf_dual.data.batching import token_batches
from hf_dual.data.mixing import chunks
from hf_dual.models.base import MOST_LOGITS, BeamHypothesis, Example, Tally

Beam = list[tuple[list[int], float]]  # hypotheses with their log-probabilities

# Of one batch: source tokens × beams in a search, and tokens on the longer side in scoring.
_CPU_TOKENS, _CPU_SCORING_TOKENS, _GPU_FACTOR = 2048, 256, 32
_PROMPTED_BEAMS = 64  # in one batch of a decoder-only model
# A search ends once so many beams' worth of hypotheses have finished. It then nearly always finds what `generate` does.
_PATIENCE = 2


class SearchSettings(NamedTuple):
    """Those of a model's `generate` that CTranslate2 can follow."""

    banned: list[list[int]]
    length_penalty: float
    stops_early: bool


class Converted:
    """A model in CTranslate2's format. It has the tokenizer's own tokens, so CTranslate2 alone can run it too."""

    def __init__(self, folder: Path, is_encoder_decoder: bool, device: str, compute_type: str, cores: int = 0) -> None:
        import ctranslate2  # which is an extra

        paths = sorted(folder.glob("*vocabulary.json"))  # the source's and the target's, or one for both
        self.source_tokens, self.target_tokens = (json.loads(paths[side].read_bytes()) for side in (0, -1))
        self.target_ids = {token: id_ for id_, token in enumerate(self.target_tokens)}
        kind, _, number = device.partition(":")
        # A batch for each core is faster than all cores on each small matrix.
        threads = {"inter_threads": (cores or _cores()) if kind == "cpu" else 1, "intra_threads": 1}
        runner = ctranslate2.Translator if is_encoder_decoder else ctranslate2.Generator
        self.runner = runner(str(folder), kind, device_index=int(number or 0), compute_type=compute_type, **threads)

    def read(self, ids: Sequence[int]) -> list[str]:
        return [self.source_tokens[id_] for id_ in ids]

    def written(self, ids: Sequence[int]) -> list[str]:
        return [self.target_tokens[id_] for id_ in ids]


@dataclass
class CTranslate2Engine:
    """Of an encoder-decoder model. CTranslate2 is given the target's tag as the start of every translation."""

    scorer: Any
    model: Converted
    settings: SearchSettings
    batch_size: int | None = None

    def score(self, examples: Sequence[Example]) -> list[float]:
        return list(map(math.fsum, self.score_tokens(examples)))

    def score_tokens(self, examples: Sequence[Example]) -> list[list[float]]:
        tokens = min(self._scale * _CPU_SCORING_TOKENS, MOST_LOGITS // self.scorer.vocab_size)
        running: dict[int, Any] = {}
        for batch in token_batches([max(map(len, example)) for example in examples], tokens, self.batch_size):
            rows = self._scoring_rows([examples[index] for index in batch])
            running |= zip(
                batch, self.model.runner.score_batch(*rows, max_input_length=0, asynchronous=True), strict=True
            )
        return [running[index].result().log_probs[-len(target) :] for index, (_, target) in enumerate(examples)]

    def search(
        self, sources: Sequence[list[int]], num_beams: int, no_repeat: int = 0, on_batch: Tally = int
    ) -> list[list[BeamHypothesis]]:
        limit = self.scorer.length_limit
        batches = self.scorer.search_batches(sources, num_beams, self._scale * _CPU_TOKENS, self.batch_size)
        beams = self._run(sources, batches, num_beams, no_repeat, on_batch)
        # A batch has one limit, so a sentence that went beyond its own is searched again, alone.
        too_long = [
            index
            for batch in batches
            for index in batch
            if max(len(ids) for ids, _ in beams[index]) >= limit(sources[index]) < limit(sources[batch[-1]])
        ]
        beams |= self._run(sources, [[index] for index in too_long], num_beams, no_repeat, int)
        # Banning a token changes the others' probabilities, and a greedy search is not asked for any.
        is_exact = num_beams > 1 and not (self._banned or no_repeat)
        finished = (self._ending_with_eos(source, beams[index]) for index, source in enumerate(sources))
        return [[BeamHypothesis(ids, log_p if is_exact else None) for ids, log_p in beam] for beam in finished]

    def _scoring_rows(self, examples: list[Example]) -> tuple[list[list[str]], ...]:
        tag = self.scorer.prompt[1:]
        targets = [self.model.written(tag + target[:-1]) for _, target in examples]  # it adds EOS
        return [self.model.read(source) for source, _ in examples], targets

    def _run(
        self, sources: Sequence[list[int]], batches: list[list[int]], num_beams: int, no_repeat: int, on_batch: Tally
    ) -> dict[int, Beam]:
        model, tag, penalty, beams = self.model, self.scorer.prompt[1:], self.settings.length_penalty, {}
        pending: deque[tuple[list[int], list[Any]]] = deque()
        for number, batch in enumerate(reversed(batches), start=1):  # the longest first, so the cores end together
            results = model.runner.translate_batch(
                [model.read(sources[index]) for index in batch],
                [model.written(tag)] * len(batch) if tag else None,
                patience=1 if num_beams == 1 or self.settings.stops_early else _PATIENCE,
                length_penalty=penalty,
                max_input_length=0,
                min_decoding_length=0,
                max_decoding_length=self.scorer.length_limit(sources[batch[-1]]) - 1 + len(tag),
                return_scores=num_beams > 1,
                **self._options(num_beams, no_repeat),
            )
            pending.append((batch, results))
            while pending and (number == len(batches) or len(pending) > 2 * model.runner.num_translators):
                done, results = pending.popleft()
                for index, result in zip(done, (result.result() for result in results), strict=True):
                    beams[index] = [
                        ([model.target_ids[token] for token in tokens[len(tag) :]], score * len(tokens) ** penalty)
                        for tokens, score in zip(result.hypotheses, result.scores or [0.0], strict=True)
                    ]
                on_batch(len(done))
        return beams

    def _ending_with_eos(self, source: list[int], beam: Beam) -> Beam:
        """CTranslate2 cuts a hypothesis at the limit without paying for EOS."""
        eos, tags = self.scorer.eos, len(self.scorer.prompt[1:])  # both libraries count a forced tag in the length
        if not (cut := [[*ids, eos] for ids, _ in beam if ids[-1:] != [eos]]):
            return beam
        ended = [(ids, log_p) for ids, log_p in beam if ids[-1:] == [eos]]
        ended += zip(cut, self.score([Example(source, ids) for ids in cut]), strict=True)
        return sorted(ended, key=lambda found: -found[1] / (len(found[0]) + tags) ** self.settings.length_penalty)

    def _options(self, num_beams: int, no_repeat: int) -> dict[str, Any]:
        options = {"beam_size": num_beams, "num_hypotheses": num_beams, "no_repeat_ngram_size": no_repeat}
        return options | {"suppress_sequences": self._banned, "return_end_token": True, "asynchronous": True}

    @property
    def _banned(self) -> list[list[str]]:
        """A token that the conversion has dropped needs no ban."""
        return [self.model.written(ids) for ids in self.settings.banned if max(ids) < len(self.model.target_tokens)]

    @property
    def _scale(self) -> int:
        return 1 if self.model.runner.device == "cpu" else _GPU_FACTOR


class DecoderOnlyEngine(CTranslate2Engine):
    """Of a language model, or of a direction that reads its source in a prompt and goes on with the target."""

    def search(
        self, sources: Sequence[list[int]], num_beams: int, no_repeat: int = 0, on_batch: Tally = int
    ) -> list[list[BeamHypothesis]]:
        """The prompts of a batch have one length, and so one limit."""
        direction, (blank, breaking), running = self.scorer, self.scorer.line_ends, dict[int, Any]()
        rows = max(1, min(self.batch_size or _PROMPTED_BEAMS, _PROMPTED_BEAMS // num_beams))
        by_length = sorted(range(len(sources)), key=lambda index: -len(sources[index]))
        for _, alike in groupby(by_length, lambda index: len(sources[index])):
            for batch in chunks(alike, rows):
                results = self.model.runner.generate_batch(
                    [self.model.read(sources[index]) for index in batch],
                    include_prompt_in_result=False,
                    end_token=blank + breaking,
                    min_length=1,
                    max_length=max(1, direction.length_limit(sources[batch[0]]) - 1),
                    **self._options(num_beams, no_repeat),
                )
                running |= zip(batch, results, strict=True)
        beams = {}
        for index, result in running.items():
            found = (ids[:-1] if ids[-1] in blank else ids for ids in result.result().sequences_ids)
            beams[index] = [BeamHypothesis([*ids, direction.eos]) for ids in found]
            on_batch(1)
        return [beams[index] for index in range(len(sources))]

    def _scoring_rows(self, examples: list[Example]) -> tuple[list[list[str]], ...]:
        return ([self.model.written((source or [self.scorer.start]) + target) for source, target in examples],)


def _cores() -> int:
    """OMP_NUM_THREADS limits them, as it does torch's."""
    if (given := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(given):
        return int(given)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
