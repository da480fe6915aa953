"""The transformers engine: beam search with `generate`, for any model."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import LogitsProcessor, LogitsProcessorList

from hf_dual.data.batching import Example, token_batches
from hf_dual.models.scorers import Translator, evaluating
from hf_dual.models.side_by_side import map_batches

# Source tokens × beams in one call of `generate`.
_CPU_TOKENS, _ACCELERATOR_TOKENS = 4096, 65_536
_STEP_SCORES = 2**26
# Generation settings that change or ban tokens' scores, with the values at which they do not.
_NEUTRAL = {
    **dict.fromkeys(("repetition_penalty", "encoder_repetition_penalty", "guidance_scale"), 1),
    **dict.fromkeys(("no_repeat_ngram_size", "encoder_no_repeat_ngram_size", "min_length", "min_new_tokens"), 0),
    **dict.fromkeys(("sequence_bias", "suppress_tokens", "begin_suppress_tokens", "exponential_decay_length_penalty")),
}


class Found(NamedTuple):
    """A finished hypothesis: its tokens through EOS, and their log-probability if the search knows it truly."""

    ids: list[int]
    log_p: float | None


def length_limit(translator: Translator, source: list[int]) -> int:
    """The most tokens of a translation, with EOS. It is each sentence's own, so that its batch makes no difference."""
    own = min(3 * len(source) + 10, translator.max_length - 1) - len(translator.prompt) + 1
    return min(own, translator.max_new_tokens or own)


def most_sentences(translator: Translator, num_beams: int, batch_size: int | None = None) -> int:
    """In one batch of a search, whose every step holds several scores for each beam and token of the vocabulary."""
    fitting = max(1, _STEP_SCORES // (num_beams * translator.vocab_size))
    return min(fitting, batch_size or fitting)


def altering_settings(translator: Translator) -> list[str]:
    """The model's generation settings that make its search more than plain beam search."""
    generation = translator.model.generation_config
    neutral = _NEUTRAL if translator.tags else _NEUTRAL | {"forced_bos_token_id": None}
    return [name for name, value in neutral.items() if getattr(generation, name, None) not in (None, value, [])]


def generate(
    translator: Translator,
    sources: list[list[int]],
    *,
    before: Sequence[LogitsProcessor] = (),
    after: Sequence[LogitsProcessor] = (),
    most_tokens: int | None = None,
    **options: Any,
) -> Tensor:
    """The model's `generate`, with each sentence ended at its `length_limit` between the two kinds of processors."""
    model, prompt = translator.model, len(translator.prompt)
    limits = torch.tensor([length_limit(translator, ids) for ids in sources])
    ending = EndAtLimit((prompt - 1 + limits).to(model.device), translator.tokenizer.eos_token_id)
    return model.generate(
        **{name: tensor.to(model.device) for name, tensor in translator.collate_sources(sources).items()},
        do_sample=False,
        use_cache=True,
        max_length=prompt + int(limits.clamp(max=most_tokens or translator.max_length).max()),
        max_new_tokens=None,
        logits_processor=LogitsProcessorList([*before, ending, *after]),
        **options,
    )


class TransformersEngine:
    def __init__(self, translator: Translator, batch_size: int | None = None) -> None:
        self.translator, self.batch_size = translator, batch_size

    def score(self, examples: Sequence[Example]) -> list[float]:
        return self.translator.score_examples(examples, self.batch_size)

    def search(
        self, sources: Sequence[list[int]], num_beams: int, on_batch: Callable[[int], object]
    ) -> list[list[Found]]:
        """Each source's hypotheses, best first by log-probability per token."""
        model = self.translator.model
        budget = _CPU_TOKENS if model.device.type == "cpu" else _ACCELERATOR_TOKENS
        rows = most_sentences(self.translator, num_beams, self.batch_size)
        batches = token_batches([len(ids) for ids in sources], budget // num_beams, rows)

        def search_batch(batch: list[int]) -> list[list[Found]]:
            found = self._generate([sources[index] for index in batch], num_beams)
            on_batch(len(batch))
            return found

        with evaluating(self.translator):
            return map_batches(search_batch, batches, model)

    def _generate(self, sources: list[list[int]], num_beams: int) -> list[list[Found]]:
        translator = self.translator
        eos, prompt = translator.tokenizer.eos_token_id, len(translator.prompt)
        limits = [prompt - 1 + length_limit(translator, ids) for ids in sources]
        ledger = _Ledger(num_beams, eos)
        keeps_scores = num_beams > 1 and not altering_settings(translator)
        before = [ledger] * keeps_scores
        sequences = generate(translator, sources, before=before, num_beams=num_beams, num_return_sequences=num_beams)
        found = []
        for row, (ids, log_p) in enumerate(zip(sequences.tolist(), ledger.look_up(sequences), strict=True)):
            end = [*ids, eos].index(eos, prompt)
            # At the limit EOS may have been forced, which sets its score to 0.
            found.append(
                Found([*ids[prompt:end], eos], log_p[end] if end < min(len(log_p), limits[row // num_beams]) else None)
            )
        return [found[row : row + num_beams] for row in range(0, len(found), num_beams)]


class EndAtLimit(LogitsProcessor):
    """Leaves each sentence only EOS once its output, with the prompt, has as many tokens as its limit."""

    def __init__(self, limits: Tensor, eos: int) -> None:
        self.limits, self.eos, self.earliest = limits, eos, int(limits.min())

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        if input_ids.shape[1] < self.earliest:
            return scores
        ended = (input_ids.shape[1] >= self.limits).repeat_interleave(len(scores) // len(self.limits))
        other_tokens = torch.arange(scores.shape[1], device=scores.device) != self.eos
        return scores.masked_fill(ended[:, None] & other_tokens, -torch.inf)


class _Ledger(LogitsProcessor):
    """Notes each beam's log-probability if it were to end here, which saves scoring the candidates again.

    `sequences_scores` will not do: it is normalised, and comes only with every step's scores for the whole vocabulary.
    """

    def __init__(self, num_beams: int, eos: int) -> None:
        self.num_beams, self.eos = num_beams, eos
        self.endings: list[tuple[Tensor, Tensor]] = []  # for each step: the beams, and their totals with EOS
        self._totals = self._scores = torch.empty(0)

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        totals = scores.new_zeros(len(scores))
        if self.endings:
            parents, _ = self._find(input_ids[:, :-1], self.endings[-1][0])
            totals = self._totals[parents] + self._scores[parents, input_ids[:, -1]]
        self._totals, self._scores = totals, scores
        self.endings.append((input_ids.clone(), totals + scores[:, self.eos]))
        return scores

    def look_up(self, sequences: Tensor) -> list[list[float | None]]:
        """For each sequence and n, the log-probability of its first n tokens and EOS, where that was a beam."""
        columns: list[list[float | None]] = [[None] * len(sequences)]
        for beams, totals in self.endings[: sequences.shape[1] - 1]:
            rows, exists = self._find(sequences[:, : beams.shape[1]], beams)
            known = (exists & totals[rows].isfinite()).tolist()
            columns.append([total if ok else None for total, ok in zip(totals[rows].tolist(), known, strict=True)])
        return [list(row) for row in zip(*columns, strict=True)]

    def _find(self, prefixes: Tensor, beams: Tensor) -> tuple[Tensor, Tensor]:
        """For each prefix, the row of `beams` that is of the same sentence and equals it, and whether there is one."""
        shape = (-1, self.num_beams, beams.shape[1])
        equal = (prefixes.reshape(shape)[:, :, None] == beams.reshape(shape)[:, None]).all(dim=-1)
        exists, beam = equal.max(dim=-1)
        first_rows = self.num_beams * torch.arange(len(beam), device=beam.device)[:, None]
        return (first_rows + beam).flatten(), exists.flatten()
