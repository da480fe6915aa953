"""A model with its tokenizer, as one thing that gives text a log-probability: a translator or a language model."""

import copy
import math
import os
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase, TokenizersBackend
from transformers.models.marian.modeling_marian import MarianSinusoidalPositionalEmbedding

from hf_dual.data.batching import Example, token_batches
from hf_dual.errors import InputError
from hf_dual.models import tags as language_tags
from hf_dual.models.output_layer import IGNORED, LogProbs, output_columns, sentence_log_probs
from hf_dual.models.prefix_tree import grow_trees, score_trees, takes_trees
from hf_dual.models.side_by_side import map_batches
from hf_dual.models.tokenizer import encode_by_word, works_by_word

Batch = dict[str, Tensor]

_CPU_SCORING_TOKENS, _MAX_LOGITS = 1024, 2**27
_DEFAULT_POSITIONS = 512  # for a model and a tokenizer that both state no limit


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
    lengths = np.fromiter(map(len, sequences), np.int64)
    padded = np.full((len(lengths), lengths.max()), value, dtype=np.int64)
    padded[np.arange(padded.shape[1]) < lengths[:, None]] = np.fromiter(chain.from_iterable(sequences), np.int64)
    return torch.from_numpy(padded)


class Scorer(nn.Module):
    """Rows of text become examples (`encode`), examples a batch (`collate`), and a batch log-probabilities."""

    def __init__(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
        super().__init__()
        if tokenizer.eos_token_id is None:
            raise InputError(f"The tokenizer of {model.name_or_path or type(model).__name__} has no EOS token.")
        self.model, self.tokenizer, self.training = model, tokenizer, model.training
        self.columns = output_columns(model)
        self.vocab_size: int = max(len(tokenizer), getattr(model.config, "vocab_size", None) or 0)
        stated = tokenizer.model_max_length if tokenizer.model_max_length < 10**6 else _DEFAULT_POSITIONS
        self.max_length: int = getattr(model.config, "max_position_embeddings", None) or stated

    def encode(self, rows: Sequence[Any]) -> list[Example]:
        raise NotImplementedError

    def collate(self, examples: Sequence[Example]) -> Batch:
        raise NotImplementedError

    def forward(self, labels: Tensor, **inputs: Tensor) -> LogProbs:
        return sentence_log_probs(self.model, inputs, labels, self.columns)

    def fits(self, example: Example) -> bool:
        return max(map(len, example)) <= self.max_length

    def score(self, rows: Sequence[Any]) -> list[float]:
        """Each row's log-probability in nats, through EOS; NaN where the row is too long for the model."""
        return self.score_examples(self.encode(rows))

    def score_examples(self, examples: Sequence[Example], max_rows: int | None = None) -> list[float]:
        keys = [tuple(map(tuple, example)) for example in examples]
        distinct = {key: example for key, example in zip(keys, examples, strict=True) if self.fits(example)}
        with evaluating(self):
            scores = dict(zip(distinct, self._score_distinct(list(distinct.values()), max_rows), strict=True))
        return [scores.get(key, math.nan) for key in keys]

    def _score_distinct(self, examples: list[Example], max_rows: int | None) -> list[float]:
        def score_batch(indices: list[int]) -> list[float]:
            batch = self.collate([examples[index] for index in indices])
            return self(**{name: tensor.to(self.model.device) for name, tensor in batch.items()}).log_p.tolist()

        batches = token_batches([max(map(len, example)) for example in examples], self.scoring_tokens, max_rows)
        return map_batches(score_batch, batches, self.model)

    @property
    def scoring_tokens(self) -> int:
        """In one batch: on a CPU few enough to stay in its cache, and anywhere few enough for their logits to fit."""
        return min(_CPU_SCORING_TOKENS if self.model.device.type == "cpu" else 16_384, _MAX_LOGITS // self.vocab_size)

    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)

    def activation_checkpointing_enable(self, *args: Any, **kwargs: Any) -> None:
        self.model.activation_checkpointing_enable(*args, **kwargs)

    def _token_ids(self, texts: Sequence[str], role: str = "text", **options: Any) -> list[list[int]]:
        """Accents are composed (NFC), and a literal `</s>` or `<pad>` in the text is tokenised as text."""
        texts = [unicodedata.normalize("NFC", text) for text in texts]
        for token in self._unsplittable:
            texts = [text.replace(token, f"{token[0]} {token[1:]}") for text in texts]
        return self._tokenize(texts, role, **options)

    @cached_property
    def _unsplittable(self) -> list[str]:
        """Special tokens that the vocabulary itself would match, as T5's does. They need a space inside to be text."""
        tokens = [token for token in (self.tokenizer.eos_token, self.tokenizer.pad_token) if token]
        encoded = self._tokenize(tokens, "text", add_special_tokens=False)
        ids = self.tokenizer.convert_tokens_to_ids(tokens)
        return [token for token, own, found in zip(tokens, ids, encoded, strict=True) if own in found]

    @cached_property
    def _works_by_word(self) -> bool:
        return works_by_word(self.tokenizer.backend_tokenizer)

    def _tokenize(self, texts: Sequence[str], role: str, **options: Any) -> list[list[int]]:
        if not texts:
            return []
        if len(distinct := list(dict.fromkeys(texts))) < len(texts) / 2:  # as when many candidates have one source
            return list(
                map(dict(zip(distinct, self._tokenize(distinct, role, **options), strict=True)).__getitem__, texts)
            )
        if type(self.tokenizer) is TokenizersBackend:  # no logic of its own, so skip the wrapper and the offsets
            backend = self.tokenizer.backend_tokenizer
            backend.no_padding()
            backend.no_truncation()
            backend.encode_special_tokens = True
            if self._works_by_word:  # it leaves out EOS, which `_with_eos` adds
                return encode_by_word(backend, texts)
            return [encoding.ids for encoding in backend.encode_batch_fast(list(texts), **options)]
        options |= {"split_special_tokens": True, "return_attention_mask": False, "verbose": False}
        return self.tokenizer(**{role: list(texts)}, **options)["input_ids"]

    def _with_eos(self, sequences: list[list[int]]) -> list[list[int]]:
        eos = self.tokenizer.eos_token_id
        return [ids if ids[-1:] == [eos] else [*ids, eos] for ids in sequences]


class Translator(Scorer):
    """One direction of a pair. A row is (source, target); `prefix` goes before every source, as T5 needs.

    `languages` are the source's and the target's code or tag; only a multilingual model needs them.
    """

    def __init__(
        self,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        prefix: str = "",
        languages: Sequence[str] = (),
    ) -> None:
        super().__init__(model, tokenizer)
        name = model.name_or_path or type(model).__name__
        if not model.config.is_encoder_decoder:
            raise InputError(f"{name} is not an encoder-decoder model, so it cannot be a direction of a pair.")
        if tokenizer.pad_token_id is None:
            raise InputError(f"The tokenizer of {name} has no pad token. Set `tokenizer.pad_token`.")
        self.prefix = prefix
        self.max_new_tokens: int | None = None  # a limit of `generating`, below each sentence's own
        self.tags = [
            language_tags.find_tag(tokenizer, lang, name) for lang in languages if hasattr(tokenizer, "src_lang")
        ]
        if self.tags:
            self.tokenizer = copy.deepcopy(tokenizer)  # the other direction may have been given the same one
            language_tags.set_tags(model, self.tokenizer, *self.tags)
        # What the decoder is given before it predicts: its start token, and perhaps the target's tag.
        self.prompt = language_tags.decoder_prompt(model, self.tokenizer, bool(self.tags))
        # `from_pretrained` makes these tables trainable, yet `save_pretrained` leaves them out.
        for module in model.modules():
            if isinstance(module, MarianSinusoidalPositionalEmbedding):
                module.requires_grad_(False)

    @contextmanager
    def generating(self, **options: Any) -> Iterator[None]:
        """Inside, searches follow these options of `generate`, over the model's own."""
        own, length = self.model.generation_config, options.pop("max_length", None)
        most = options.pop("max_new_tokens", None) or (length and max(1, length - len(self.prompt)))
        self.model.generation_config = copy.deepcopy(own)
        try:
            refused = [*self.model.generation_config.update(**options)]
            refused += ["do_sample"] * bool(options.get("do_sample"))
            refused += ["num_return_sequences"] * (options.get("num_return_sequences", 1) != 1)
            if refused:
                raise InputError(f"Evaluation takes the options of a beam search, and {refused[0]} is not one.")
            self.max_new_tokens = most
            yield
        finally:
            self.model.generation_config, self.max_new_tokens = own, None

    def encode_sources(self, sources: Sequence[str]) -> list[list[int]]:
        encoded = self._token_ids([self.prefix + source for source in sources])
        return encoded if self.tags else self._with_eos(encoded)  # mBART's tag comes after EOS

    def encode_targets(self, targets: Sequence[str]) -> list[list[int]]:
        """The tokens that the decoder predicts: a tag is not among them, since it is given."""
        return self._with_eos(self._token_ids(targets, role="text_target", add_special_tokens=not self.tags))

    def encode(self, rows: Sequence[tuple[str, str]]) -> list[Example]:
        sources, targets = self.encode_sources([x for x, _ in rows]), self.encode_targets([y for _, y in rows])
        return list(zip(sources, targets, strict=True))

    def fits(self, example: Example) -> bool:
        return max(len(example[0]), len(self.prompt) - 1 + len(example[1])) <= self.max_length

    def collate_sources(self, sources: Sequence[list[int]]) -> Batch:
        input_ids = pad(sources, self.tokenizer.pad_token_id)
        lengths = torch.tensor([len(source) for source in sources])
        return {"input_ids": input_ids, "attention_mask": (torch.arange(input_ids.shape[1]) < lengths[:, None]).long()}

    def collate(self, examples: Sequence[Example]) -> Batch:
        # Padding follows the last token and the decoder is causal, so the decoder needs no mask.
        targets = pad([target for _, target in examples], IGNORED)
        before = targets[:, :-1].where(targets[:, :-1] != IGNORED, self.tokenizer.pad_token_id)
        return {
            **self.collate_sources([source for source, _ in examples]),
            "decoder_input_ids": torch.cat([torch.tensor(self.prompt).expand(len(targets), -1), before], dim=1),
            "labels": nn.functional.pad(targets, (len(self.prompt) - 1, 0), value=IGNORED),
        }


class LanguageModel(Scorer):
    """A causal LM. A row is a sentence, scored from BOS (EOS, where the tokenizer has no BOS) through EOS."""

    def encode(self, rows: Sequence[str]) -> list[Example]:
        return [(ids,) for ids in self._with_eos(self._token_ids(rows, add_special_tokens=False))]

    def collate(self, examples: Sequence[Example]) -> Batch:
        labels = pad([ids for (ids,) in examples], IGNORED)
        real = labels != IGNORED
        input_ids = nn.functional.pad(labels[:, :-1], (1, 0), value=self._start).where(
            real, self.tokenizer.eos_token_id
        )
        return {"input_ids": input_ids, "attention_mask": real.long(), "labels": labels}

    @property
    def _start(self) -> int:
        return self.tokenizer.eos_token_id if self.tokenizer.bos_token_id is None else self.tokenizer.bos_token_id

    def _score_distinct(self, examples: list[Example], max_rows: int | None) -> list[float]:
        if self.model.device.type != "cpu" or not takes_trees(self.model):  # growing them would keep a GPU waiting
            return super()._score_distinct(examples, max_rows)
        sentences = [tuple(ids) for (ids,) in examples]
        trees = list(grow_trees(sentences, self._start))
        batches = token_batches([len(tree.tokens) for tree in trees], self.scoring_tokens, max_rows)
        by_tree = map_batches(lambda batch: score_trees(self.model, [trees[i] for i in batch]), batches, self.model)
        scores = {ids: score for some in by_tree for ids, score in some.items()}
        return [scores[ids] for ids in sentences]
