"""A model with its tokenizer, as one thing that gives text a log-probability. A language model is the simplest."""

import math
import os
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase, TokenizersBackend

from hf_dual.errors import InputError
from hf_dual.models import adapters
from hf_dual.models.backbones import output_columns
from hf_dual.models.base import BaseLanguageModel, BaseScorer, Example
from hf_dual.models.batches import IGNORED, Batch, LogProbs, pad
from hf_dual.models.engine import TorchEngine
from hf_dual.models.forward import forward
from hf_dual.models.tags import savable

_DEFAULT_POSITIONS = 512  # for a model and a tokenizer that both state no limit


class Scorer(nn.Module, BaseScorer):
    """Rows of text become examples (`encode`), examples a batch (`collate`), and a batch log-probabilities."""

    collate: Callable[[Sequence[Example]], Batch]

    adapter: adapters.Adapter = None  # peft's wrapper of `model`, which is no submodule
    fast_paths = True  # whether `models.fast` may run it

    def __init__(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
        super().__init__()
        if adapters.is_adapter(model):
            vars(self)["adapter"], model = model, model.get_base_model()
            adapters.base_of(self.adapter)
        self.model, self.tokenizer, self.training = model, tokenizer, model.training
        self.model_name: str = model.name_or_path or type(model).__name__
        if tokenizer.eos_token_id is None and tokenizer.sep_token_id is not None:  # BERT ends each text with that
            tokenizer.eos_token = tokenizer.sep_token
        if tokenizer.eos_token_id is None:
            raise InputError(f"The tokenizer of {self.model_name} has no EOS token.")
        self.eos = self.text_eos = tokenizer.eos_token_id
        self.unk: int | None = None if tokenizer.unk_token_id == self.eos else tokenizer.unk_token_id
        self.columns = output_columns(model)
        config = model.config if model.config.is_encoder_decoder else model.config.get_text_config()
        self.vocab_size: int = max(len(tokenizer), getattr(config, "vocab_size", None) or 0)
        self._embedded = getattr(model.get_input_embeddings(), "num_embeddings", math.inf)
        stated = tokenizer.model_max_length if tokenizer.model_max_length < 10**6 else _DEFAULT_POSITIONS
        parts = [config.encoder, config.decoder] if config.model_type == "encoder-decoder" else [config]
        self.max_length: int = min(getattr(part, "max_position_embeddings", None) or stated for part in parts)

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

    def forward(self, labels: Tensor, token_weights: Tensor | None = None, **inputs: Any) -> LogProbs:
        """Teacher forcing on `labels` (batch, length), with the softmax and the sums in fp32."""
        wanted = {
            name.removeprefix("output_") for name in list(inputs) if name.startswith("output_") and inputs.pop(name)
        }
        return forward(self, labels, inputs, wanted, token_weights)

    def open_engine(self) -> TorchEngine:
        return TorchEngine(self)

    def use_fast_paths(self, are_on: bool) -> None:
        self.fast_paths = are_on

    def run_model(self, length: int, **inputs: Any) -> Any:
        """The model's own output, with the logits of at least the last `length` positions."""
        return self.model(**inputs, use_cache=False)

    def save_pretrained(self, folder: str | os.PathLike[str], model: PreTrainedModel = None, **options: Any) -> None:
        """`model` is saved in place of its own: the base, or the two merged."""
        (self.model if model is None else model).save_pretrained(folder, **options)
        savable(self.tokenizer).save_pretrained(folder)

    def activation_checkpointing_enable(self, *args: Any, **kwargs: Any) -> None:
        self.model.activation_checkpointing_enable(*args, **kwargs)

    def check_embedded(self, encoded: Sequence[Sequence[int]]) -> None:
        """Some published tokenizers have tokens beyond the embeddings, which does no harm until one is used."""
        if self.vocab_size <= self._embedded or getattr(self.tokenizer, "separate_vocabs", False):
            return
        if (last := max(chain.from_iterable(encoded), default=0)) >= self._embedded:
            raise InputError(
                f"{self.model_name} has no embedding for the token {self.tokenizer.convert_ids_to_tokens(last)!r} of "
                "its tokenizer. After adding tokens, call the model's resize_token_embeddings and save it again."
            )

    def tokenize(self, texts: list[str], role: str, special: bool) -> list[list[int]]:
        if self.has_plain_tokenizer:  # transformers' wrapper would take as long as the work
            backend = self.tokenizer.backend_tokenizer
            backend.no_padding()
            backend.no_truncation()
            backend.encode_special_tokens = True
            encoded = [encoding.ids for encoding in backend.encode_batch_fast(texts, add_special_tokens=special)]
        else:
            options = {"split_special_tokens": True, "return_attention_mask": False, "verbose": False}
            encoded = self.tokenizer(**{role: texts}, add_special_tokens=special, **options)["input_ids"]
        self.check_embedded(encoded)
        return encoded

    @property
    def has_plain_tokenizer(self) -> bool:
        """A subclass has logic of its own."""
        return type(self.tokenizer) is TokenizersBackend

    @cached_property
    def unsplittable(self) -> list[str]:
        """Special tokens that the vocabulary itself would match, as T5's does. They need a space inside to be text."""
        tokens = [token for token in (self.tokenizer.eos_token, self.tokenizer.pad_token) if token]
        ids, encoded = self.tokenizer.convert_tokens_to_ids(tokens), self.tokenize(tokens, "text", False)
        return [token for token, own, found in zip(tokens, ids, encoded, strict=True) if own in found]


class LanguageModel(Scorer, BaseLanguageModel):
    """A causal LM. A row is a sentence, scored from BOS (EOS, where the tokenizer has no BOS) through EOS."""

    @property
    def start(self) -> int:
        return self.tokenizer.eos_token_id if self.tokenizer.bos_token_id is None else self.tokenizer.bos_token_id

    def collate(self, examples: Sequence[Example]) -> Batch:
        labels = pad([example.target for example in examples], IGNORED)
        real, shifted = labels != IGNORED, nn.functional.pad(labels[:, :-1], (1, 0), value=self.start)
        input_ids = shifted.where(real, self.tokenizer.eos_token_id)
        return {"input_ids": input_ids, "attention_mask": real.long(), "labels": labels}
