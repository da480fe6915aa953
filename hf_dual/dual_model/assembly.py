"""From opened models to the two directions of a model, with what they lack for a text, and perhaps with adapters."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from transformers import MarianTokenizer

from hf_dual.data.characters import count_characters, listed
from hf_dual.data.languages import english_name
from hf_dual.data.mixing import chunks
from hf_dual.data.request import SentencePair
from hf_dual.errors import InputError
from hf_dual.models import adapters, tags, vocabulary
from hf_dual.models.backbones import T5_FAMILY
from hf_dual.models.config import DualConfig
from hf_dual.models.direction import Direction
from hf_dual.models.engine import evaluating
from hf_dual.models.opening import Opened
from hf_dual.models.prompted import PromptedDirection, whole_prompt
from hf_dual.models.scorers import LanguageModel

logger = logging.getLogger(__name__)

_RELATED_PAIRS = 8  # on which each of a model's languages is tried


class Text(NamedTuple):
    """What the models have to be ready for."""

    characters: tuple[Counter[str], Counter[str]]  # of each language
    sample: list[SentencePair]

    @classmethod
    def of(cls, pairs: Iterable[SentencePair]) -> "Text":
        text = cls((Counter(), Counter()), [])
        for some in chunks(pairs, 4096):
            text.sample.extend(islice(filter(all, some), _RELATED_PAIRS - len(text.sample)))
            for counts, sentences in zip(text.characters, zip(*some, strict=True), strict=True):
                counts += count_characters(sentences)
        return text


class Side(NamedTuple):
    """How one direction is told what to do."""

    name: str
    languages: tuple[str, str]
    prefix: str = ""
    prompt: str | None = None
    tags: tuple[str | None, str | None] = (None, None)
    uses_chat: bool = True


@dataclass
class Assembly:
    """With `text` the models are for training on it, so they get the tags and the characters that it needs."""

    text: Text | None = None
    related_lang: str | None = None
    new_tokens: list[str] = field(default_factory=list)

    def directions(self, opened: Sequence[Opened], sides: Sequence[Side]) -> list[Direction]:
        if opened[0][0] is opened[1][0] and opened[0][1].get_vocab() != opened[1][1].get_vocab():
            raise InputError("One model cannot have two vocabularies. Give the same tokenizer with it both times.")
        tokenizers, new_tags = dict(opened), []
        for (model, _), side in zip(opened, sides, strict=True):
            for token in self._missing_tags(model, tokenizers[model], side):
                tokenizers[model] = vocabulary.add_tag(model, tokenizers[model], token)
                new_tags.append((model, token))
        if self.related_lang and not new_tags:
            raise InputError("related_lang starts a new language tag, but these models need none. Leave it out.")
        made = [_direction(model, tokenizers[model], side) for (model, _), side in zip(opened, sides, strict=True)]
        if made[0].model is not made[1].model and _trained(made[0]) & _trained(made[1]):
            raise InputError("The two models share some weights. Give one model twice, or two apart (copy.deepcopy).")
        for model, token in new_tags:
            self._start_tag([direction for direction in made if direction.model is model], token)
        return made

    def finished(self, directions: Sequence[Direction], peft_config: Any = None) -> list[Direction]:
        """With the text's characters, and each with an adapter of its own."""
        directions = self._with_characters(directions) if self.text else list(directions)
        for number, direction in enumerate(directions if peft_config is not None else ()):
            if direction.adapter is not None:
                logger.info(f"{direction.label} has an adapter already, which it goes on training.")
                continue
            known = direction.tokenizer.get_vocab()
            ids = sorted({known[token] for token in self.new_tokens if token in known})
            directions[number] = direction.with_model(
                adapters.adapt(direction.model, peft_config, ids), direction.tokenizer
            )
        for direction in directions:
            direction.is_extended = self.text is not None
        return directions

    def _missing_tags(self, model: Any, tokenizer: Any, side: Side) -> list[str]:
        """A tag that was named, and is not there, counts as a mistake."""
        if self.text is None or adapters.is_adapter(model) or not vocabulary.can_grow(tokenizer):
            return []
        if isinstance(tokenizer, MarianTokenizer):
            return tags.missing_target_tokens(tokenizer, side.prefix, side.languages[1])
        unnamed = [language for language, tag in zip(side.languages, side.tags, strict=True) if not tag]
        return [token for language in unnamed if (token := tags.missing_tag(tokenizer, language))]

    def _start_tag(self, directions: list[Direction], token: str) -> None:
        tokenizer, model = directions[0].tokenizer, directions[0].model
        known, new = tags.language_ids(tokenizer), tokenizer.convert_tokens_to_ids(token)
        known = {tag: id_ for tag, id_ in known.items() if id_ != new}
        if self.related_lang:
            related = tags.choose_tag(list(known), self.related_lang, directions[0].model_name, "related_lang")
        else:  # best judged by the direction that writes the new language
            judge = next((direction for direction in directions if new in direction.prompt), directions[0])
            related = _most_probable(judge, new, known, self.text.sample if self.text else [])
        vocabulary.copy_embeddings(model, {new: known[related]})
        self.new_tokens.append(token)
        logger.info(f"{directions[0].model_name} gets the new tag {token}, which starts as a copy of {related}.")

    def _with_characters(self, directions: Sequence[Direction]) -> list[Direction]:
        assert self.text is not None
        grown = {}
        for base in dict.fromkeys(direction.base for direction in directions):
            first, *_ = users = [direction for direction in directions if direction.base is base]
            lost = Counter[str]()
            for direction in users:
                read, written = direction.oriented([self.text.characters])[0]
                lost |= vocabulary.unknown_characters(direction.tokenizer, read)
                lost |= vocabulary.unwritable_characters(direction.tokenizer, written)
            finding = f"{first.model_name} cannot read or write {listed(lost)} of the training text"
            tokenizer = first.tokenizer
            if lost and vocabulary.can_grow(tokenizer):
                tokenizer, rows = vocabulary.add_characters(base, tokenizer, lost)
                new = sorted(tokenizer.get_vocab().keys() - first.tokenizer.get_vocab().keys())
                self.new_tokens += new
                for direction in users:
                    ids = tokenizer.convert_tokens_to_ids(new)
                    model = base if direction.adapter is None else adapters.on_grown_base(direction.adapter, rows, ids)
                    grown[direction] = direction.with_model(model, tokenizer)
                logger.info(f"{finding}, so its vocabulary gets {len(new):,} more.")
            if lost := vocabulary.unwritable_characters(tokenizer, lost):
                logger.warning(f"{first.model_name} will never write {listed(lost)}: its tokenizer cannot grow.")
        return [grown.get(direction, direction) for direction in directions]


def own_language_models(directions: Sequence[Direction]) -> list[LanguageModel | None]:
    """For the source's and the target's language: a decoder-only direction's model, without any adapter."""
    prompted = [direction for direction in directions if isinstance(direction, PromptedDirection)]
    return [LanguageModel(direction.base, direction.tokenizer) for direction in (prompted * 2)[:2]] or [None, None]


def shared_prefixes(opened: Opened, languages: Sequence[str], options: dict[str, Any]) -> dict[str, Any]:
    """The `options` of a dual model on one model, with the prefixes that T5 was trained with, if it is given none."""
    (model, tokenizer), names = opened, ("forward_prefix", "backward_prefix")
    if all(map(options.get, names)) or tags.target_tokens(tokenizer):
        return options
    if isinstance(tokenizer, MarianTokenizer):
        raise InputError(
            f"{model.name_or_path} is an OPUS-MT model, which cannot tell the two directions apart by itself. Give a "
            "forward_model and a backward_model."
        )
    if model.config.model_type not in T5_FAMILY:
        return options

    def prefixes(in_full: bool) -> list[str]:
        there, back = (english_name(language, in_full) for language in languages)
        return [f"translate {there} to {back}: ", f"translate {back} to {there}: "]

    # The first T5s know a few prefixes by heart, and would take a region's name for the start of the sentence.
    learnt = {task.get("prefix") for task in (getattr(model.config, "task_specific_params", None) or {}).values()}
    usual = prefixes(in_full=learnt.isdisjoint(prefixes(in_full=False)))
    return options | {name: options.get(name) or prefix for name, prefix in zip(names, usual, strict=True)}


def saved_direction(config: DualConfig, number: int, model: Any, tokenizer: Any) -> Direction:
    """The first or the second of a saved model."""
    label, name, languages = config.directions[number], ("xy", "yx")[number], config.languages[:: -1 if number else 1]
    if label in config.prompts:
        return PromptedDirection(model, tokenizer, config.prompts[label], languages, name)
    prefix = config.backward_prefix if number else config.forward_prefix
    return Direction(model, tokenizer, prefix, languages, (config.language_tags or {}).get(label, ()), name)


def _direction(model: Any, tokenizer: Any, side: Side) -> Direction:
    name, flag = model.name_or_path or type(model).__name__, "forward" if side.name == "xy" else "backward"
    if not model.config.is_encoder_decoder:
        if side.prefix:
            raise InputError(f"{name} is a decoder-only model. Give it a {flag}_prompt in place of {flag}_prefix.")
        template = whole_prompt(tokenizer, side.prompt, side.languages, side.uses_chat)
        return PromptedDirection(model, tokenizer, template, side.languages, side.name)
    if side.prompt is not None:
        raise InputError(f"{name} is an encoder-decoder model. Give it a {flag}_prefix in place of {flag}_prompt.")
    wanted = [tag or language for tag, language in zip(side.tags, side.languages, strict=True)]
    prefix = side.prefix or tags.target_prefix(tokenizer, side.languages[1], name, f"{flag}_prefix")
    direction = Direction(model, tokenizer, prefix, side.languages, wanted, side.name)
    tags.check_prefix(direction.tokenizer, prefix, name)
    return direction


def _trained(direction: Direction) -> set[int]:
    return {id(weight) for weight in direction.parameters() if weight.requires_grad}


def _most_probable(direction: Direction, new: int, known: dict[str, int], pairs: list[SentencePair]) -> str:
    """The tag that, in the place of the `new` one, makes these pairs most probable."""
    if not (
        examples := [example for example in direction.encode(direction.oriented(pairs)) if direction.fits(example)]
    ):
        raise InputError("No training pair shows which language the new one is like. Give related_lang.")
    batch = {name: tensor.to(direction.device) for name, tensor in direction.collate(examples).items()}

    def log_p(tag: str) -> float:
        swapped = {name: batch[name].where(batch[name] != new, known[tag]) for name in batch if name.endswith("ids")}
        return direction(**batch | swapped).log_p.sum().item()

    with evaluating(direction):
        return max(known, key=log_p)
