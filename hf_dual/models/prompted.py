"""A decoder-only model as a direction: it reads a prompt that holds the source, and goes on with the translation."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, Self

import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_dual.data.languages import english_name
from hf_dual.errors import InputError, first_line
from hf_dual.models.base import BasePromptedDirection, Example, first_lines
from hf_dual.models.batches import IGNORED, Batch, pad
from hf_dual.models.direction import Direction, Processor

SOURCE = "{source}"
_FOR_CHAT = "Translate this {source_lang} text into {target_lang}. Answer with the translation alone.\n\n{source}"
_FOR_PLAIN = "Translate this from {source_lang} to {target_lang}:\n{source_lang}: {source}\n{target_lang}:"


# The settings that suit a chat would sample, and punish every name that is copied from the source.
_OF_A_CHAT = "temperature top_p top_k top_h min_p typical_p epsilon_cutoff eta_cutoff repetition_penalty"
_ANSWER = "{answer}"


def whole_prompt(
    tokenizer: PreTrainedTokenizerBase, prompt: str | None, languages: Sequence[str], uses_chat: bool = True
) -> str:
    """All that the model reads, around `SOURCE`. A dual model stores it, since a chat template may hold today's date.

    A prompt that has special tokens of its own, or that the chat template refuses, is read as it is.
    """
    is_own, special = prompt is not None, _special_tokens(tokenizer)
    uses_chat = uses_chat and bool(tokenizer.chat_template)
    prompt = (_FOR_CHAT if uses_chat else _FOR_PLAIN) if prompt is None else prompt
    for name, code in zip(("{source_lang}", "{target_lang}"), languages, strict=True):
        prompt = prompt.replace(name, english_name(code))
    if prompt.count(SOURCE) != 1:
        raise InputError(f"A prompt must hold {SOURCE} once, where the sentence goes. This one is {prompt!r}.")
    if uses_chat and not any(token in prompt for token in special):
        try:
            question, answered = _chat(tokenizer, prompt, () if is_own else languages)
            # Llama 2's template leaves the space before the answer to the answer.
            return question + " " * (answered.partition(_ANSWER)[0].endswith(" ") and not question.endswith(" "))
        except InputError:
            if not is_own:
                raise
    starts_itself = tokenizer.bos_token and tokenizer("a").input_ids[0] == tokenizer.bos_token_id
    start = tokenizer.bos_token if starts_itself and not prompt.startswith(tokenizer.bos_token) else ""
    return start + prompt + " " * bool(tokenizer.chat_template and not prompt.endswith(("\n", " ", *special)))


def _special_tokens(tokenizer: PreTrainedTokenizerBase) -> list[str]:
    return [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]


def _chat(tokenizer: PreTrainedTokenizerBase, question: str, languages: Sequence[str]) -> tuple[str, str]:
    """The chat up to the answer, and through `_ANSWER`. TranslateGemma takes no question, but the two `languages`."""
    contents: list[Any] = [question]
    if languages:
        contents += [
            [{"type": "text", "source_lang_code": languages[0], "target_lang_code": languages[1], "text": SOURCE}]
        ]
    faults = []
    for content in contents:
        turns = [{"role": "user", "content": content}, {"role": "assistant", "content": _ANSWER}]
        render = partial(tokenizer.apply_chat_template, tokenize=False, enable_thinking=False)
        try:
            return render(turns[:1], add_generation_prompt=True), render(turns)
        except Exception as error:  # a template raises what it likes
            faults.append(first_line(error))
    raise InputError(
        f"The chat template of {tokenizer.name_or_path} failed: {faults[0]} "
        "Give forward_prompt and backward_prompt, which the model then reads as they are."
    )


class PromptedDirection(Direction, BasePromptedDirection):
    """Its sources are whole prompts, and only the translation's tokens are scored, through the end of its turn.

    A translation is one line, so in a search a line break ends it too. `template` comes from `whole_prompt`.
    """

    def __init__(
        self, model: Any, tokenizer: PreTrainedTokenizerBase, template: str, languages: Sequence[str], name: str = "xy"
    ) -> None:
        super().__init__(model, tokenizer, languages=languages, name=name)
        self.template, self.prompt = template, []
        self.max_source_length = self.max_length // 2
        # A space belongs to the word after it, so one at the end of the prompt goes to the translation.
        self.before, _, self.after = template.rstrip(" ").partition(SOURCE)
        special = _special_tokens(tokenizer)
        self.special = re.compile("|".join(re.escape(token) for token in special if len(token) > 1) or "(?!)")
        is_open = not tokenizer.chat_template and not template.endswith(("\n", *special))
        self.space = " " * (is_open or template.endswith(" "))
        generation = self.model.generation_config
        listed = generation.eos_token_id if isinstance(generation.eos_token_id, list) else []
        if tokenizer.chat_template:  # a turn may end on another token than EOS
            with suppress(InputError):
                ending = self.special.search(_chat(tokenizer, "?", languages)[1].partition(_ANSWER)[2])
                self.eos = tokenizer.convert_tokens_to_ids(ending[0]) if ending else self.eos
        self.stops = list(dict.fromkeys([*listed, self.eos]))
        generation.update(do_sample=False, **dict.fromkeys(_OF_A_CHAT.split()))
        self.tag_options = {"eos_token_id": self.stops if listed else self.eos, "pad_token_id": self.pad}

    def with_model(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> Self:
        return type(self)(model, tokenizer, self.template, (self.source_lang, self.target_lang), self.name)

    def decode(self, sequences: Sequence[list[int]]) -> list[str]:
        return first_lines(self.tokenizer.batch_decode(list(sequences), skip_special_tokens=True) if sequences else [])

    def collate_sources(self, sources: Sequence[list[int]], device: torch.device | None = None) -> Batch:
        """Padded on the left, so that all translations start in one column."""
        padded = super().collate_sources([ids[::-1] for ids in sources], device)
        return {name: tensor.flip(1) for name, tensor in padded.items()}

    def collate(self, examples: Sequence[Example]) -> Batch:
        prompts = self.collate_sources([source for source, _ in examples])
        given = (labels := pad([target for _, target in examples], IGNORED))[:, :-1]
        mask = torch.cat([prompts["attention_mask"], (given != IGNORED).long()], dim=1)
        return {
            "input_ids": torch.cat([prompts["input_ids"], given.where(given != IGNORED, self.pad)], dim=1),
            "attention_mask": mask,
            "position_ids": (mask.cumsum(dim=1) - 1).clamp(min=0),
            "labels": labels,
        }

    def run_model(self, length: int, **inputs: Any) -> Any:
        """No logits are computed for the prompt, where the model can leave them out."""
        saving = {"logits_to_keep": length} if self.model._supports_logits_to_keep() else {}
        return self.model(**inputs, **saving, use_cache=False)

    def output_start(self, longest_source: int) -> int:
        return longest_source

    def generate_ids(
        self, sources: list[list[int]], processor: Processor | None = None, **options: Any
    ) -> list[list[int]]:
        """The chance of a line break goes to EOS, and neither may come first."""
        blank, breaking = (torch.tensor(ids, dtype=torch.long, device=self.device) for ids in self.line_ends)

        def one_line(done: Tensor, scores: Tensor) -> Tensor:
            ending, scores = scores[:, blank].logsumexp(dim=1), scores.index_fill(1, blank, -torch.inf)
            if done.shape[1]:
                scores = scores.masked_fill(torch.isin(done[:, -1:], breaking), -torch.inf)
            scores[:, self.eos] = ending.where(scores.amax(dim=1).isneginf() | bool(done.shape[1]), -torch.inf)
            return processor(done, scores) if processor else scores

        return super().generate_ids(sources, one_line, **options)

    @cached_property
    def line_ends(self) -> tuple[list[int], list[int]]:
        """The tokens that end a line and add no text to it, and those that have text before their line break."""
        texts = self.tokenizer.batch_decode([[token] for token in range(len(self.tokenizer))])
        lines = {token: text.partition("\n")[0].strip() for token, text in enumerate(texts) if "\n" in text}
        blank = {*self.stops, self.tokenizer.eos_token_id, *(token for token in lines if not lines[token])}
        return sorted(blank), [token for token in lines if lines[token]]

    def bare_ids(self, texts: list[str]) -> list[list[int]]:
        options = {"add_special_tokens": False, "split_special_tokens": False, "verbose": False}
        self.check_embedded(encoded := self.tokenizer(texts, **options)["input_ids"] if texts else [])
        return encoded
