"""The language tags of multilingual models: M2M100, NLLB, mBART and OPUS-MT."""

import difflib
import logging
import re
from collections.abc import Sequence
from typing import cast

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_dual.data.languages import Tag, parse_tag, script_of, stated_script
from hf_dual.errors import InputError

logger = logging.getLogger(__name__)

_TARGET_TOKEN, _NLLB_TAG = re.compile(r">>[^<>\s]+<<"), re.compile(r"[a-z]{3}_[A-Z][a-z]{3}")
# Groups of languages for which CLDR names no usual member, each with the member that models have; and Bokmål back.
_STAND_INS = {"no": "nb", "nb": "no", "ps": "pbt", "qu": "quy", "ff": "fuv"}


def find_tag(tokenizer: PreTrainedTokenizerBase, language: str, model_name: str) -> str:
    """The tag that is `language`, or else names that language; of several, the one in its script."""
    tags = list(_tag_ids(tokenizer))
    if not tags:
        raise InputError(f"{model_name} chooses its languages without tags, which is not supported.")
    if language in tags:
        return language
    fitting, script = _naming(language, tags), script_of(language)
    in_script = [tag for tag in fitting if stated_script(tag) in (script, None)]
    is_explicit = bool(fitting) and script != script_of(cast(Tag, parse_tag(language)).language)
    if fitting and not in_script and (is_explicit or stated_script(language)):
        raise InputError(
            f"{model_name} has {language!r} only in another script, as {' and '.join(fitting)}. "
            "To use that all the same, give it as source_tag or target_tag."
        )
    if len(fitting := _closest(language, in_script or fitting)) > 1:
        raise InputError(
            f"{model_name} has several tags for the language {language!r}. "
            f"Give source_tag or target_tag one of {', '.join(fitting)}."
        )
    if not fitting:
        examples = dict.fromkeys([*difflib.get_close_matches(language, tags), *_naming("de", tags), tags[0]])
        raise InputError(
            f"{model_name} has no tag for the language {language!r}. "
            f"Give source_tag or target_tag one of its {len(tags)} tags, such as {', '.join(examples)}."
        )
    if is_explicit and not stated_script(fitting[0]):
        logger.warning(f"{model_name} has the tag {fitting[0]} for {language}, which does not choose the script.")
    return fitting[0]


def check_prefix(tokenizer: PreTrainedTokenizerBase, prefix: str, model_name: str) -> None:
    """OPUS-MT takes its target language as a token such as >>deu<<, and would read any other as `<unk>`."""
    known = [token[2:-2] for token in tokenizer.get_vocab() if _TARGET_TOKEN.fullmatch(token)]
    given = [token[2:-2] for token in _TARGET_TOKEN.findall(prefix)]
    for code in (code for code in given if code not in known):
        if not known:
            raise InputError(f"{model_name} has no >>{code}<< token, nor any other such. Leave the prefix out.")
        similar = _naming(code, known) or difflib.get_close_matches(code, known, cutoff=0)
        raise InputError(f"{model_name} has no >>{code}<< token. Did you mean >>{'<< or >>'.join(similar[:3])}<<?")
    if len(known) > 1 and not given:
        logger.warning(f"{model_name} has several target languages. Choose one by a prefix such as >>{min(known)}<<.")
    if prefix and tokenizer.unk_token_id in tokenizer(prefix, add_special_tokens=False).input_ids:
        logger.warning(f"{model_name} cannot read all of the prefix {prefix!r}: a part becomes {tokenizer.unk_token}.")


def _naming(language: str, tags: Sequence[str]) -> list[str]:
    """The tags of that language, in any script and region; failing that, those of the language that stands for it."""
    if not (wanted := parse_tag(language)):
        return []
    found = {tag: parsed.language for tag in tags if (parsed := parse_tag(tag))}
    code = wanted.language if wanted.language in found.values() else _STAND_INS.get(wanted.language)
    return [tag for tag in found if found[tag] == code]


def _closest(language: str, tags: list[str]) -> list[str]:
    """Those with the very code, then those that differ least in their regions: fa is pes_Arab, and fa-AF prs_Arab."""

    def distance(tag: str) -> tuple[int, bool]:
        own, wanted = (
            {subtag for subtag in cast(Tag, parse_tag(one)).subtags if len(subtag) < 4} for one in (tag, language)
        )
        return len(own ^ wanted), tag[:3].lower() != language[:3].lower()

    return [tag for tag in tags if distance(tag) == min(map(distance, tags))]


def tag_options(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, source: str, target: str
) -> dict[str, int | None]:
    """Fix the tokenizer's languages, also for when it is saved, and give the options of `generate` that match."""
    tokenizer.src_lang, tokenizer.tgt_lang = source, target
    tokenizer.init_kwargs |= {"src_lang": source, "tgt_lang": target}
    if model.config.model_type == "mbart" and not tokenizer.prefix_tokens:  # mBART-25 starts with the tag itself
        return {"decoder_start_token_id": _tag_ids(tokenizer)[target], "forced_bos_token_id": None}
    return {"decoder_start_token_id": tokenizer.eos_token_id, "forced_bos_token_id": _tag_ids(tokenizer)[target]}


def _tag_ids(tokenizer: PreTrainedTokenizerBase) -> dict[str, int]:
    """NLLB's tags, such as deu_Latn, are just special tokens; the others keep a table."""
    added = {tag: id_ for tag, id_ in tokenizer.get_added_vocab().items() if _NLLB_TAG.fullmatch(tag)}
    return getattr(tokenizer, "lang_code_to_id", None) or added
