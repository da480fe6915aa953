"""CTranslate2's search for a decoder-only model. Scoring stays with transformers, which skips the prompt's logits."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from hf_dual.data.mixing import chunks
from hf_dual.inference.engines import EngineChoice
from hf_dual.models.direction import BeamHypothesis, Tally

_BEAMS = 64  # in one batch


class PromptedEngine:
    def __init__(self, direction: Any, choice: EngineChoice) -> None:
        from hf_dual.fast.conversion import converted  # which imports the optional package

        self.direction = direction
        self.score_examples, self.score_tokens = direction.score_examples, direction.score_tokens
        self.model = converted(direction, choice.compute_type, choice.caches)

    def search(
        self,
        sources: Sequence[list[int]],
        num_beams: int,
        max_rows: int | None = None,
        on_batch: Tally = int,
        no_repeat: int = 0,
    ) -> list[list[BeamHypothesis]]:
        """The prompts of a batch have one length, and so one limit."""
        direction, (blank, breaking), running = self.direction, self.direction.line_ends, dict[int, Any]()
        rows = max(1, min(max_rows or _BEAMS, _BEAMS // num_beams))
        by_length = sorted(range(len(sources)), key=lambda index: -len(sources[index]))
        for _, alike in groupby(by_length, lambda index: len(sources[index])):
            for batch in chunks(alike, rows):
                results = self.model.generate_batch(
                    [[*map(str, sources[index])] for index in batch],
                    asynchronous=True,
                    beam_size=num_beams,
                    num_hypotheses=num_beams,
                    include_prompt_in_result=False,
                    end_token=blank + breaking,
                    return_end_token=True,
                    no_repeat_ngram_size=no_repeat,
                    min_length=1,
                    max_length=max(1, direction.length_limit(sources[batch[0]]) - 1),
                )
                running |= dict(zip(batch, results, strict=True))
        beams = {}
        for index, result in running.items():
            found = (ids[:-1] if ids[-1] in blank else ids for ids in result.result().sequences_ids)
            beams[index] = [BeamHypothesis([*ids, direction.eos]) for ids in found]
            on_batch(1)
        return [beams[index] for index in range(len(sources))]
