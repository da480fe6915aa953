"""A model with its tokenizer, as one thing that gives text a log-probability. A language model is the simplest."""

import math
import os
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_dual.aliases import alias
from hf_dual.data.batching import token_batches
from hf_dual.errors import InputError
from hf_dual.models import adapters
from hf_dual.models.attention import mean_attention, recording
from hf_dual.models.backbones import output_columns
from hf_dual.models.tags import savable
from hf_dual.speed import fast_path

Batch = dict[str, Tensor]
Result = TypeVar("Result")

IGNORED = -100  # the label of padding, as everywhere in transformers
_CPU_SCORING_TOKENS, _MAX_LOGITS = 1024, 2**27
_DEFAULT_POSITIONS = 512  # for a model and a tokenizer that both state no limit


class Example(NamedTuple):
    """The token ids that a model is given, and those that it predicts. A language model is given none."""

    source: list[int]
    target: list[int]


class LogProbs(NamedTuple):
    """One value for each sentence, in nats, summed over its tokens through EOS."""

    log_p: Tensor
    smoothing_term: Tensor  # each position's mean log-probability over the vocabulary


setattr(LogProbs, "mean_log_p", alias("smoothing_term"))  # noqa: B010  (its released name)


class AttendedLogProbs(NamedTuple):
    """`LogProbs`, with each sentence's `mean_attention`."""

    log_p: Tensor
    smoothing_term: Tensor
    attention: Tensor


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """No dropout and no gradients inside; afterwards the module is in the mode it had."""
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for part, training in modes:
            part.training = training


def pad(sequences: Sequence[list[int]], value: int) -> Tensor:
    tokens = torch.from_numpy(np.fromiter(chain.from_iterable(sequences), np.int64))
    return nn.utils.rnn.pad_sequence(list(tokens.split(list(map(len, sequences)))), True, value)


class Scorer(nn.Module):
    """Rows of text become examples (`encode`), examples a batch (`collate`), and a batch log-probabilities."""

    encode: Callable[[Sequence[Any]], list[Example]]
    collate: Callable[[Sequence[Example]], Batch]

    adapter: adapters.Adapter = None  # peft's wrapper of `model`, which is no submodule

    def __init__(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
        super().__init__()
        if adapters.is_adapter(model):
            vars(self)["adapter"], model = model, model.get_base_model()
            adapters.base_of(self.adapter)
        self.model, self.tokenizer, self.training = model, tokenizer, model.training
        self.model_name: str = model.name_or_path or type(model).__name__
        if tokenizer.eos_token_id is None:
            raise InputError(f"The tokenizer of {self.model_name} has no EOS token.")
        self.eos: int = tokenizer.eos_token_id
        self.columns = output_columns(model)
        config = model.config if model.config.is_encoder_decoder else model.config.get_text_config()
        self.vocab_size: int = max(len(tokenizer), getattr(config, "vocab_size", None) or 0)
        self._embedded = getattr(model.get_input_embeddings(), "num_embeddings", math.inf)
        stated = tokenizer.model_max_length if tokenizer.model_max_length < 10**6 else _DEFAULT_POSITIONS
        self.max_length: int = getattr(config, "max_position_embeddings", None) or stated

    @property
    def device(self) -> torch.device:
        """Where its inputs go. Weights that are offloaded only seem to be on the meta device."""
        if (device := self.model.device).type != "meta":
            return device
        hooks = (getattr(part, "_hf_hook", None) for part in self.model.modules())
        return torch.device(
            next((at for hook in hooks if (at := getattr(hook, "execution_device", None)) is not None), "cpu")
        )

    @property
    def base(self) -> PreTrainedModel:
        """The model without its adapter, if it has one."""
        return self.model if self.adapter is None else adapters.base_of(self.adapter)

    @fast_path("output_layer")
    def forward(self, labels: Tensor, with_attention: bool = False, **inputs: Tensor) -> LogProbs | AttendedLogProbs:
        """Teacher forcing on `labels` (batch, length), with the softmax and the sums in fp32."""
        if with_attention:
            with recording(self.model) as seen:
                scores = self.forward(labels, False, **inputs)
            return AttendedLogProbs(*scores[:2], mean_attention(seen[0], seen[1], inputs["attention_mask"]))
        log_probs = self.logits(labels.shape[1], **inputs)[..., : self.columns].float().log_softmax(dim=-1)
        tokens = log_probs.gather(2, labels.clamp(min=0)[..., None]).squeeze(2), log_probs.mean(dim=-1)
        return LogProbs(*(values.where(labels != IGNORED, 0).sum(dim=1) for values in tokens))

    def logits(self, length: int, **inputs: Tensor) -> Tensor:
        """Of the last `length` positions, which here are all."""
        return self.model(**inputs, use_cache=False).logits

    def fits(self, example: Example) -> bool:
        return max(map(len, example)) <= self.max_length

    def score(self, rows: Sequence[Any]) -> list[float]:
        """Give each row its log-probability, without dropout.

        Args:
            rows: `(source, target)` tuples for a direction, or sentences for a language model.

        Returns:
            For each row, the nats of its whole sentence through EOS, or NaN where it is too long for the model.

        Example:
            >>> pair.xy.score([("The dog sleeps.", "Der Hund schläft.")])
        """
        return self.score_examples(self.encode(rows))

    def score_examples(self, examples: Sequence[Example], max_rows: int | None = None) -> list[float]:
        keys = [tuple(map(tuple, example)) for example in examples]
        distinct = {key: example for key, example in zip(keys, examples, strict=True) if self.fits(example)}
        with evaluating(self):
            scores = dict(zip(distinct, self.score_distinct(list(distinct.values()), max_rows), strict=True))
        return [scores.get(key, math.nan) for key in keys]

    @fast_path("prefix_tree")
    def score_distinct(self, examples: list[Example], max_rows: int | None) -> list[float]:
        def score_batch(some: list[Example]) -> list[float]:
            return self(**{name: t.to(self.device) for name, t in self.collate(some).items()}).log_p.tolist()

        lengths = [max(map(len, example)) for example in examples]
        return self.map_batches(score_batch, examples, token_batches(lengths, self.scoring_tokens, max_rows))

    def score_tokens(self, examples: Sequence[Example], max_rows: int | None = None) -> list[list[float]]:
        """The log-probability of each token of each target. All examples must fit."""

        def score_batch(some: list[Example]) -> list[list[float]]:
            inputs = {name: tensor.to(self.device) for name, tensor in self.collate(some).items()}
            labels = inputs.pop("labels")
            log_probs = self.logits(labels.shape[1], **inputs)[..., : self.columns].float().log_softmax(dim=-1)
            picked = log_probs.gather(2, labels.clamp(min=0)[..., None]).squeeze(2).cpu()
            return [row[real].tolist() for row, real in zip(picked, labels.cpu() != IGNORED, strict=True)]

        lengths = [max(map(len, example)) for example in examples]
        with evaluating(self):
            return self.map_batches(score_batch, examples, token_batches(lengths, self.scoring_tokens, max_rows))

    @fast_path("threads")
    def map_batches(
        self, work: Callable[[list[Any]], Sequence[Result]], items: Sequence[Any], batches: list[list[int]]
    ) -> list[Result]:
        """`work` gives a result for each item of a batch; here are all results, in the order of the `items`."""
        results: dict[int, Result] = {}
        for batch in reversed(batches):  # the longest first, so that memory runs out at once or never
            results.update(zip(batch, work([items[index] for index in batch]), strict=True))
        return [results[index] for index in range(len(items))]

    @property
    def scoring_tokens(self) -> int:
        """In one batch: on a CPU few enough to stay in its cache, and anywhere few enough for their logits to fit."""
        return min(_CPU_SCORING_TOKENS if self.device.type == "cpu" else 16_384, _MAX_LOGITS // self.vocab_size)

    def save_pretrained(self, folder: str | os.PathLike[str], model: PreTrainedModel = None, **options: Any) -> None:
        """`model` is saved in place of its own: the base, or the two merged."""
        (self.model if model is None else model).save_pretrained(folder, **options)
        savable(self.tokenizer).save_pretrained(folder)

    def activation_checkpointing_enable(self, *args: Any, **kwargs: Any) -> None:
        self.model.activation_checkpointing_enable(*args, **kwargs)

    def token_ids(
        self, texts: Sequence[str], role: str = "text", special: bool = True, eos: bool = True
    ) -> list[list[int]]:
        """Accents are composed (NFC), and a literal `</s>` or `<pad>` in the text is tokenised as text."""
        texts, last = [unicodedata.normalize("NFC", text) for text in texts], self.tokenizer.eos_token_id
        for token in self._unsplittable:
            texts = [text.replace(token, f"{token[0]} {token[1:]}") for text in texts]
        encoded = self.tokenize(texts, role, special) if texts else []
        self.check_embedded(encoded)
        return [[*ids, last] if eos and ids[-1:] != [last] else ids for ids in encoded]

    def check_embedded(self, encoded: Sequence[Sequence[int]]) -> None:
        """Some published tokenizers have tokens beyond the embeddings, which does no harm until one is used."""
        if self.vocab_size <= self._embedded or getattr(self.tokenizer, "separate_vocabs", False):
            return
        if (last := max(chain.from_iterable(encoded), default=0)) >= self._embedded:
            raise InputError(
                f"{self.model_name} has no embedding for the token {self.tokenizer.convert_ids_to_tokens(last)!r} of "
                "its tokenizer. After adding tokens, call the model's resize_token_embeddings and save it again."
            )

    @fast_path("tokenizing")
    def tokenize(self, texts: list[str], role: str, special: bool) -> list[list[int]]:
        options = {"split_special_tokens": True, "return_attention_mask": False, "verbose": False}
        return self.tokenizer(**{role: texts}, add_special_tokens=special, **options)["input_ids"]

    @cached_property
    def _unsplittable(self) -> list[str]:
        """Special tokens that the vocabulary itself would match, as T5's does. They need a space inside to be text."""
        tokens = [token for token in (self.tokenizer.eos_token, self.tokenizer.pad_token) if token]
        ids, encoded = self.tokenizer.convert_tokens_to_ids(tokens), self.tokenize(tokens, "text", False)
        return [token for token, own, found in zip(tokens, ids, encoded, strict=True) if own in found]


class LanguageModel(Scorer):
    """A causal LM. A row is a sentence, scored from BOS (EOS, where the tokenizer has no BOS) through EOS."""

    is_borrowed = False  # whether its model may be one that a direction trains, and so must not be marked as frozen

    @property
    def start(self) -> int:
        return self.tokenizer.eos_token_id if self.tokenizer.bos_token_id is None else self.tokenizer.bos_token_id

    def encode(self, rows: Sequence[str]) -> list[Example]:
        return [Example([], ids) for ids in self.token_ids(rows, special=False)]

    def collate(self, examples: Sequence[Example]) -> Batch:
        labels = pad([example.target for example in examples], IGNORED)
        real, shifted = labels != IGNORED, nn.functional.pad(labels[:, :-1], (1, 0), value=self.start)
        input_ids = shifted.where(real, self.tokenizer.eos_token_id)
        return {"input_ids": input_ids, "attention_mask": real.long(), "labels": labels}
