"""CTranslate2's search for a decoder-only model. The direction scores, as transformers skips a prompt's logits."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

from hf_dual.data.mixing import chunks
from hf_dual.decoding.engines.ctranslate2 import Names, SearchSettings
from hf_dual.models.examples import BeamHypothesis
from hf_dual.models.texts import Tally

_BEAMS = 64  # in one batch


class PromptedEngine:
    """`convert` gives the converted model, or None. Only a search calls it, since scoring does not need it."""

    def __init__(
        self, direction: Any, convert: Callable[[], Any], settings: SearchSettings, names: Names | None = None
    ) -> None:
        self.names = names or Names()
        self.banned = [self.names.written(ids) for ids in settings.banned]
        self.direction, self.convert = direction, convert
        self.score_examples, self.score_tokens = direction.score_examples, direction.score_tokens

    def search(
        self,
        sources: Sequence[list[int]],
        num_beams: int,
        max_rows: int | None = None,
        on_batch: Tally = int,
        no_repeat: int = 0,
    ) -> list[list[BeamHypothesis]]:
        """The prompts of a batch have one length, and so one limit."""
        if (model := self.convert()) is None:
            return self.direction.search(sources, num_beams, max_rows, on_batch, no_repeat)
        direction, (blank, breaking), running = self.direction, self.direction.line_ends, dict[int, Any]()
        rows = max(1, min(max_rows or _BEAMS, _BEAMS // num_beams))
        by_length = sorted(range(len(sources)), key=lambda index: -len(sources[index]))
        for _, alike in groupby(by_length, lambda index: len(sources[index])):
            for batch in chunks(alike, rows):
                results = model.generate_batch(
                    [self.names.read(sources[index]) for index in batch],
                    asynchronous=True,
                    beam_size=num_beams,
                    num_hypotheses=num_beams,
                    include_prompt_in_result=False,
                    end_token=blank + breaking,
                    return_end_token=True,
                    suppress_sequences=self.banned,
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
