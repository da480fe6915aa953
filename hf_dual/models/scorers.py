"""A model with its tokenizer, as one thing that gives text a log-probability. A language model is the simplest."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_dual.data.batching import token_batches
from hf_dual.errors import InputError
from hf_dual.models import adapters
from hf_dual.models.attention import head_attention, recording
from hf_dual.models.backbones import is_stock_marian, output_columns
from hf_dual.models.batches import IGNORED, Batch, DetailedLogProbs, LogProbs, pad
from hf_dual.models.distributions import from_logits, scored_tokens
from hf_dual.models.examples import Example
from hf_dual.models.tags import savable
from hf_dual.models.texts import MOST_LOGITS, TextLanguageModel, TextScorer
from hf_dual.models.tuned import marian, output_layer, prefix_tree, threads, tokenizing
from hf_dual.runtime.hardware import computes_in_bf16, without_cudnn_attention
from hf_dual.runtime.speed import uses_fast_paths

Result = TypeVar("Result")

_CPU_SCORING_TOKENS = 1024
_LEAST_FOR_BF16 = 2 * 10**7  # parameters
_DEFAULT_POSITIONS = 512  # for a model and a tokenizer that both state no limit


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """No dropout and no gradients inside; afterwards the module is in the mode it had."""
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        with torch.no_grad(), without_cudnn_attention():
            yield
    finally:
        for part, training in modes:
            part.training = training


class Scorer(nn.Module, TextScorer):
    """Rows of text become examples (`encode`), examples a batch (`collate`), and a batch log-probabilities."""

    collate: Callable[[Sequence[Example]], Batch]

    adapter: adapters.Adapter = None  # peft's wrapper of `model`, which is no submodule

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

    def forward(
        self,
        labels: Tensor,
        output_attention: bool = False,
        output_token_log_p: bool = False,
        output_logits: bool = False,
        output_hidden_states: bool = False,
        output_distribution: bool = False,
        token_weights: Tensor | None = None,
        **inputs: Tensor,
    ) -> LogProbs | DetailedLogProbs:
        """Teacher forcing on `labels` (batch, length), with the softmax and the sums in fp32.

        With `token_weights`, each token of the vocabulary counts that many times in the softmax. A label's is 1.
        """
        has_details = output_token_log_p or output_logits or output_hidden_states
        if uses_fast_paths() and not has_details:
            if self.model.training and is_stock_marian(self.model):
                return self._marian_forward(labels, output_attention, output_distribution, token_weights, **inputs)
            if output_layer.is_known(self.model) and not (output_attention or output_distribution):
                operands = output_layer.operands(self.model, inputs)
                return output_layer.log_probs(labels, *operands, self.columns, token_weights)

        length = labels.shape[1]
        with ExitStack() as stack:
            queries_and_keys = stack.enter_context(recording(self.model)) if output_attention else []
            output = self.run_model(
                length, **inputs, **({"output_hidden_states": True} if output_hidden_states else {})
            )
        logits = output.logits[:, -length:, : self.columns]
        found = from_logits(logits[..., scored_tokens(self.columns, token_weights)], labels, token_weights)
        scores = LogProbs(found.log_p, found.smoothing_term)
        if not (has_details or output_attention or output_distribution):
            return scores

        details: dict[str, Any] = {}
        if output_attention:
            details["attention"] = head_attention(queries_and_keys[0], queries_and_keys[1], inputs["attention_mask"])
        if output_token_log_p:
            details["token_log_p"] = found.token_log_p
        if output_distribution:
            details["distribution"] = found.distribution
        if output_logits:
            details["logits"] = logits
        if output_hidden_states:
            layers = output.get("decoder_hidden_states") or output.hidden_states
            details["hidden_states"] = tuple(states[:, -length:] for states in layers)
            details["encoder_hidden_states"] = output.get("encoder_hidden_states")
        return DetailedLogProbs(*scores, **details)

    def _marian_forward(
        self,
        labels: Tensor,
        output_attention: bool,
        output_distribution: bool,
        token_weights: Tensor | None,
        **inputs: Tensor,
    ) -> LogProbs | DetailedLogProbs:
        """This is what trains the models that a recipe builds."""
        decoder = marian.Decoder(self.model, inputs["input_ids"], inputs["attention_mask"])
        features = decoder.features(inputs["decoder_input_ids"])
        weight, bias = self.model.lm_head.weight, self.model.final_logits_bias[0]
        scores: LogProbs | DetailedLogProbs
        if output_distribution:
            tokens = scored_tokens(self.columns, token_weights)
            logits = nn.functional.linear(features, weight[tokens], bias[tokens])
            scores = from_logits(logits, labels, token_weights)._replace(token_log_p=None)
        else:
            scores = output_layer.log_probs(labels, features, weight, bias, self.columns, token_weights)
        if not output_attention:
            return scores
        queries, keys, _ = decoder.last_cross
        return DetailedLogProbs(*scores)._replace(attention=head_attention(queries, keys, inputs["attention_mask"]))

    def run_model(self, length: int, **inputs: Any) -> Any:
        """The model's own output, with the logits of at least the last `length` positions."""
        return self.model(**inputs, use_cache=False)

    def score_examples(self, examples: Sequence[Example], max_rows: int | None = None) -> list[float]:
        keys = [tuple(map(tuple, example)) for example in examples]
        distinct = {key: example for key, example in zip(keys, examples, strict=True) if self.fits(example)}
        with evaluating(self):
            scores = dict(zip(distinct, self.score_distinct(list(distinct.values()), max_rows), strict=True))
        return [scores.get(key, math.nan) for key in keys]

    def score_distinct(self, examples: list[Example], max_rows: int | None) -> list[float]:
        def score_batch(some: list[Example]) -> list[float]:
            return self(**{name: t.to(self.device) for name, t in self.collate(some).items()}).log_p.tolist()

        lengths = [max(map(len, example)) for example in examples]
        return self.map_batches(score_batch, examples, token_batches(lengths, self.scoring_tokens, max_rows))

    def score_tokens(self, examples: Sequence[Example], max_rows: int | None = None) -> list[list[float]]:
        """The log-probability of each token of each target. All examples must fit."""

        def score_batch(some: list[Example]) -> list[list[float]]:
            inputs = {name: tensor.to(self.device) for name, tensor in self.collate(some).items()}
            picked = self(**inputs, output_token_log_p=True).token_log_p.cpu()
            return [row[real].tolist() for row, real in zip(picked, inputs["labels"].cpu() != IGNORED, strict=True)]

        lengths = [max(map(len, example)) for example in examples]
        with evaluating(self):
            return self.map_batches(score_batch, examples, token_batches(lengths, self.scoring_tokens, max_rows))

    def map_batches(
        self, work: Callable[[list[Any]], Sequence[Result]], items: Sequence[Any], batches: list[list[int]]
    ) -> list[Result]:
        """`work` gives a result for each item of a batch; here are all results, in the order of the `items`."""
        if uses_fast_paths() and len(batches) > 1 and threads.can_share(self.model):
            return threads.map_batches(work, items, batches)
        results: dict[int, Result] = {}
        with self._precision():
            for batch in reversed(batches):  # the longest first, so that memory runs out at once or never
                results.update(zip(batch, work([items[index] for index in batch]), strict=True))
        return [results[index] for index in range(len(items))]

    def _precision(self) -> AbstractContextManager[Any]:
        """bf16 for a large model on a GPU. A small one would lose more time converting than it gains."""
        is_free = self.device.type == "cuda" and uses_fast_paths() and not torch.is_autocast_enabled("cuda")
        if is_free and self.model.dtype == torch.float32 and self.model.num_parameters() >= _LEAST_FOR_BF16:
            return torch.autocast("cuda", torch.bfloat16, enabled=computes_in_bf16(self.device))
        return nullcontext()

    @property
    def scoring_tokens(self) -> int:
        """In one batch: on a CPU few enough to stay in its cache, and anywhere few enough for their logits to fit."""
        return min(_CPU_SCORING_TOKENS if self.device.type == "cpu" else 16_384, MOST_LOGITS // self.vocab_size)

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
        if uses_fast_paths() and tokenizing.is_plain(self.tokenizer):
            encoded = tokenizing.encode(self.tokenizer, texts, special, self._works_by_word)
        else:
            options = {"split_special_tokens": True, "return_attention_mask": False, "verbose": False}
            encoded = self.tokenizer(**{role: texts}, add_special_tokens=special, **options)["input_ids"]
        self.check_embedded(encoded)
        return encoded

    @cached_property
    def _works_by_word(self) -> bool:
        return tokenizing.works_by_word(self.tokenizer.backend_tokenizer)

    @cached_property
    def unsplittable(self) -> list[str]:
        """Special tokens that the vocabulary itself would match, as T5's does. They need a space inside to be text."""
        tokens = [token for token in (self.tokenizer.eos_token, self.tokenizer.pad_token) if token]
        ids, encoded = self.tokenizer.convert_tokens_to_ids(tokens), self.tokenize(tokens, "text", False)
        return [token for token, own, found in zip(tokens, ids, encoded, strict=True) if own in found]


class LanguageModel(Scorer, TextLanguageModel):
    """A causal LM. A row is a sentence, scored from BOS (EOS, where the tokenizer has no BOS) through EOS."""

    @property
    def start(self) -> int:
        return self.tokenizer.eos_token_id if self.tokenizer.bos_token_id is None else self.tokenizer.bos_token_id

    def score_distinct(self, examples: list[Example], max_rows: int | None) -> list[float]:
        if uses_fast_paths() and prefix_tree.is_known(self.model):
            return prefix_tree.score(self, examples, max_rows)
        return super().score_distinct(examples, max_rows)

    def collate(self, examples: Sequence[Example]) -> Batch:
        labels = pad([example.target for example in examples], IGNORED)
        real, shifted = labels != IGNORED, nn.functional.pad(labels[:, :-1], (1, 0), value=self.start)
        input_ids = shifted.where(real, self.tokenizer.eos_token_id)
        return {"input_ids": input_ids, "attention_mask": real.long(), "labels": labels}
