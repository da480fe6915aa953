"""One direction of a dual model. Only this class and its subclass know how a model is given its source."""

import copy
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import (
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    LogitsProcessorList,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.models.marian.modeling_marian import MarianSinusoidalPositionalEmbedding

from hf_dual.data.languages import sample_words
from hf_dual.data.text import LINE_BREAKS
from hf_dual.errors import InputError
from hf_dual.models import adapters, vocabulary
from hf_dual.models.base import BaseDirection, Example
from hf_dual.models.batches import IGNORED, Batch, pad
from hf_dual.models.loading import load_model
from hf_dual.models.scorers import Scorer
from hf_dual.models.tags import find_tag, tag_options

Processor = Callable[[Tensor, Tensor], Tensor]  # from the tokens generated so far and the next scores, to new scores


class Direction(Scorer, BaseDirection):
    """A view of a model as a translator from one language into another. Two directions may share one model.

    `DualModel.from_models` makes the two of a dual model, `model.xy` and `model.yx`.

    Args:
        model: A transformers encoder-decoder model.
        tokenizer: Its tokenizer.
        prefix: Text that goes before every source, as T5 needs.
        languages: The codes of the source's and the target's language.
        tags: A multilingual model's tags for the two, where they do not follow from the codes.
        name: "xy" or "yx", the direction's name in batches, logs and predictions.

    Example:
        >>> model.xy.generate(["The dog sleeps."], num_beams=4)
    """

    is_extended = False  # whether it has been given the characters of its training text
    conversions: Path | None = None  # where its conversion for CTranslate2 may be kept

    def __init__(
        self,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        prefix: str = "",
        languages: Sequence[str] = ("x", "y"),
        tags: Sequence[str] = (),
        name: str = "xy",
    ) -> None:
        super().__init__(model, tokenizer)
        model = self.model
        if bool(model.config.is_encoder_decoder) != self.is_encoder_decoder:
            raise InputError(f"{self.model_name} is of the wrong kind for a {type(self).__name__}.")
        if tokenizer.pad_token_id is None and self.is_encoder_decoder:
            raise InputError(f"The tokenizer of {self.model_name} has no pad token. Set `tokenizer.pad_token`.")
        self.pad: int = self.eos if tokenizer.pad_token_id is None else tokenizer.pad_token_id
        self.max_source_length = self.max_length
        self.name, self.prefix, (self.source_lang, self.target_lang) = name, prefix, languages
        self.label = "-".join(languages)  # as people see it: in tables, and as a folder
        self.trained_steps = 0  # by the stages of a run, which is where the next one's learning curve starts
        wanted = (tags or languages) if hasattr(tokenizer, "src_lang") else ()
        self.tags = [find_tag(tokenizer, language, self.model_name) for language in wanted]
        self.tag_options: dict[str, Any] = {}
        starts = getattr(model.config, "decoder_start_token_id", None), model.generation_config.decoder_start_token_id
        # What the decoder is given before it predicts: its start token, and perhaps the target's tag.
        self.prompt = [next((token for token in (*starts, tokenizer.cls_token_id) if token is not None), self.eos)]
        if self.tags:
            self.tokenizer = copy.deepcopy(tokenizer)  # the other direction may have been given the same one
            self.tag_options = tag_options(model, self.tokenizer, *self.tags)
            self.prompt = [token for token in self.tag_options.values() if token is not None]
            self.check_embedded([self.prompt])
            model.generation_config.update(**self.tag_options)  # for whoever calls the model's own `generate`
        # An `EncoderDecoderModel` often has these in its config alone, where `generate` does not look.
        known = {"decoder_start_token_id": self.prompt[0], "eos_token_id": self.eos, "pad_token_id": self.pad}
        for setting, token in known.items() if model.config.model_type == "encoder-decoder" else ():
            setattr(model.generation_config, setting, token)
        # `from_pretrained` makes these tables trainable, yet `save_pretrained` leaves them out.
        for module in model.modules():
            if isinstance(module, MarianSinusoidalPositionalEmbedding):
                module.requires_grad_(False)

    def with_model(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> Self:
        """The same view of another model, or of an adapter."""
        return type(self)(model, tokenizer, self.prefix, (self.source_lang, self.target_lang), self.tags, self.name)

    def generate(self, sources: Sequence[str], num_beams: int = 1, **options: Any) -> list[str]:
        """Translate by plain beam search, with no help from the other direction.

        Args:
            sources: Sentences in `source_lang`, without any prefix.
            num_beams: The beam size; 1 is greedy.
            **options: Further options of transformers' `generate`, such as `max_new_tokens`.

        Returns:
            The best translation of each source, in order.

        Example:
            >>> model.yx.generate(["Der Hund schläft."])
        """
        if isinstance(sources, str) or any(len(ids) > self.max_source_length for ids in self.encode_sources(sources)):
            raise InputError(f"Give a list of sentences, each of at most {self.max_source_length} tokens.")
        with self.generating(**options):
            return self.decode([beam[0].ids for beam in self.engine.search(self.encode_sources(sources), num_beams)])

    def unknown_characters(self, counts: Counter[str]) -> Counter[str]:
        return vocabulary.unknown_characters(self.tokenizer, counts)

    def decode(self, sequences: Sequence[list[int]]) -> list[str]:
        texts = self.detokenize(list(sequences)) if sequences else []
        for row, ids in enumerate(sequences):
            if self.unk in ids:
                hidden = set(self.tokenizer.all_special_ids) - {self.unk}
                shown = self.tokenizer.decode([id_ for id_ in ids if id_ not in hidden])
                texts[row] = shown.replace(self.tokenizer.unk_token, "\ufffd")
        return [LINE_BREAKS.sub(" ", text).strip() for text in texts]

    def detokenize(self, sequences: list[list[int]]) -> list[str]:
        tokenizer = self.tokenizer
        if self.has_plain_tokenizer and not tokenizer.clean_up_tokenization_spaces:
            # transformers would first check the type of every id.
            return tokenizer.backend_tokenizer.decode_batch(sequences, skip_special_tokens=True)
        return tokenizer.batch_decode(sequences, skip_special_tokens=True)

    def collate_sources(self, sources: Sequence[list[int]], device: torch.device | None = None) -> Batch:
        real = (ids := pad(sources, IGNORED).to(device)) != IGNORED
        return {"input_ids": ids.where(real, self.pad), "attention_mask": real.long()}

    def collate(self, examples: Sequence[Example]) -> Batch:
        # Padding follows the last token and the decoder is causal, so the decoder needs no mask.
        targets = pad([target for _, target in examples], IGNORED)
        # It is the start token, since the source's `<pad>` may not be in the target's vocabulary.
        before = targets[:, :-1].where(targets[:, :-1] != IGNORED, self.prompt[0])
        return {
            **self.collate_sources([source for source, _ in examples]),
            "decoder_input_ids": torch.cat([torch.tensor(self.prompt).expand(len(targets), -1), before], dim=1),
            "labels": nn.functional.pad(targets, (len(self.prompt) - 1, 0), value=IGNORED),
        }

    @cached_property
    def tokens_per_token(self) -> int:
        """Twice what a token of the source becomes, which is many in a script that the tokenizer spells out."""
        source, target = (sample_words(language) for language in (self.source_lang, self.target_lang))
        return 2 * len(self.token_ids([target], "text_target")[0]) // len(self.token_ids([source])[0])

    def generate_ids(
        self, sources: list[list[int]], processor: Processor | None = None, **options: Any
    ) -> list[list[int]]:
        """The model's `generate` on one batch. Gives each output through EOS.

        At its `length_limit` a sentence is left only EOS, before the `processor` sees the scores.
        """
        device, eos = self.device, self.eos
        start = self.output_start(max(map(len, sources)))
        limits = [self.length_limit(ids) for ids in sources]
        lasts = torch.tensor(limits, device=device).repeat_interleave(options.get("num_beams", 1))[:, None] - 1

        def step(input_ids: Tensor, scores: Tensor) -> Tensor:
            if input_ids.shape[1] < start:  # a tag is being forced
                return scores
            if (done := input_ids[:, start:]).shape[1] >= min(limits) - 1:
                is_eos = torch.arange(scores.shape[1], device=device) == eos
                scores = scores.where((done.shape[1] < lasts) | is_eos, -torch.inf)
            return processor(done, scores) if processor else scores

        options |= self.tag_options | {"do_sample": False, "use_cache": True, "max_new_tokens": None}
        options |= {"max_length": start + max(limits)}
        inputs = self.collate_sources(sources, device)
        outputs = self.model.generate(**inputs, logits_processor=LogitsProcessorList([step]), **options)
        return [[*ids[: ids.index(eos) if eos in ids else None], eos] for ids in outputs[:, start:].tolist()]

    def output_start(self, longest_source: int) -> int:
        """The column in which the translations begin, in the ids of `generate`."""
        return len(self.prompt)

    @contextmanager
    def generating(self, **options: Any) -> Iterator[None]:
        """Inside, searches follow these options of `generate`, over the model's own."""
        own, length = self.model.generation_config, options.pop("max_length", None)
        self.max_new_tokens = options.pop("max_new_tokens", None) or (length and max(1, length - len(self.prompt)))
        self.model.generation_config = copy.deepcopy(own)
        try:
            refused = [*self.model.generation_config.update(**options), *["do_sample"] * bool(options.get("do_sample"))]
            if refused := refused + ["num_return_sequences"] * (options.get("num_return_sequences", 1) != 1):
                raise InputError(f"Give options of a search for one translation; {refused[0]} is not one.")
            yield
        finally:
            self.model.generation_config, self.max_new_tokens = own, None

    def save_pretrained(self, folder: str | os.PathLike[str], model: PreTrainedModel = None, **options: Any) -> None:
        """A plain transformers folder, whose `generate` keeps to this direction."""
        own = (model := self.model if model is None else model).generation_config
        model.generation_config = copy.deepcopy(self.model.generation_config)
        model.generation_config.update(**self.tag_options)
        try:
            super().save_pretrained(folder, model, **options)
        finally:
            model.generation_config = own

    def load_weights(self, folder: Path) -> None:
        """Those that training changes, from where a checkpoint has them."""
        if self.adapter is not None:
            adapters.load_adapter_weights(self.adapter, folder)
        else:
            auto_class = AutoModelForSeq2SeqLM if self.is_encoder_decoder else AutoModelForCausalLM
            self.model.load_state_dict(load_model(auto_class, folder, saved_here=True).state_dict())
