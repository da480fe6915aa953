"""The language tags of multilingual models: M2M100, NLLB and mBART."""

import re

from babel.core import get_global
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_dual.data.languages import parse_tag
from hf_dual.errors import InputError


def find_tag(tokenizer: PreTrainedTokenizerBase, language: str, model_name: str) -> str:
    """The tag that is `language`, or else names that language; of several, the one with its usual script."""
    tags = list(_tag_ids(tokenizer))
    if not tags:
        raise InputError(
            f"{model_name} chooses its languages in a way that is not supported: its tokenizer has no tags."
        )
    if language in tags:
        return language
    fitting = []
    if wanted := parse_tag(language):
        likely = get_global("likely_subtags")
        keys = [*(f"{wanted.language}_{subtag.upper()}" for subtag in wanted.subtags), wanted.language]
        usual = set(next((likely[key] for key in keys if key in likely), "").lower().split("_"))
        same = {tag: found.subtags for tag in tags if (found := parse_tag(tag)) and found.language == wanted.language}
        fitting = (
            [tag for tag, subtags in same.items() if subtags & wanted.subtags]
            or [tag for tag, subtags in same.items() if subtags & usual]
            or list(same)
        )
    if len(fitting) != 1:
        raise InputError(
            f"{model_name} has {'several tags' if fitting else 'no tag'} for the language {language!r}. "
            f"Give source_tag or target_tag one of {', '.join(fitting or tags)}."
        )
    return fitting[0]


def set_tags(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, source: str, target: str) -> None:
    """Fix the direction, so that plain `generate` keeps to it too, also after saving."""
    tokenizer.src_lang, tokenizer.tgt_lang = source, target
    tokenizer.init_kwargs |= {"src_lang": source, "tgt_lang": target}
    tag, generation = _tag_ids(tokenizer)[target], model.generation_config
    if model.config.model_type == "mbart" and not tokenizer.prefix_tokens:  # mBART-25 starts with the tag itself
        generation.decoder_start_token_id, generation.forced_bos_token_id = tag, None
    else:
        generation.decoder_start_token_id, generation.forced_bos_token_id = tokenizer.eos_token_id, tag


def decoder_prompt(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, tagged: bool) -> list[int]:
    """The tokens that every output starts with, and that get no probability."""
    generation = model.generation_config
    if tagged:
        return [
            token for token in (generation.decoder_start_token_id, generation.forced_bos_token_id) if token is not None
        ]
    starts = (getattr(model.config, "decoder_start_token_id", None), generation.decoder_start_token_id)
    return [next((token for token in starts if token is not None), tokenizer.eos_token_id)]


def _tag_ids(tokenizer: PreTrainedTokenizerBase) -> dict[str, int]:
    """NLLB's tags, such as deu_Latn, are just special tokens; the others keep a table."""
    added = {
        tag: id_ for tag, id_ in tokenizer.get_added_vocab().items() if re.fullmatch(r"[a-z]{3}_[A-Z][a-z]{3}", tag)
    }
    return getattr(tokenizer, "lang_code_to_id", None) or added
