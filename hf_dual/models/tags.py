"""The language tags of multilingual models: M2M100, NLLB, mBART and OPUS-MT."""

import copy
import difflib
import logging
import re
from collections.abc import Sequence

from transformers import M2M100Tokenizer, PreTrainedModel, PreTrainedTokenizerBase

from hf_dual.data.languages import Tag, parse_tag, script_of, stated_script
from hf_dual.errors import InputError
from hf_dual.models.base import TARGET_TOKEN

logger = logging.getLogger(__name__)

_EITHER_TOKEN = re.compile(r">>([^<>\s]+)<<|<2([a-z]{2,3}(?:[_-]\w+)*)>")
_TAG = re.compile(r"[a-z]{2,3}_([A-Z][a-z]{3}|[A-Z]{2})|__[a-z]{2,3}__")  # as in NLLB, mBART and M2M100
# Groups of languages for which CLDR names no usual member, each with the member that models have; and those back.
_STAND_INS = {"no": "nb", "nb": "no", "ps": "pbt", "pbt": "ps", "qu": "quy", "ff": "fuv", "fuv": "ff"}
_OWN_CODES = {"ns": "nso"}  # of M2M100


def find_tag(tokenizer: PreTrainedTokenizerBase, language: str, model_name: str) -> str:
    if not (tags := list(language_ids(tokenizer))):
        raise InputError(f"{model_name} chooses its languages without tags, which is not supported.")
    return choose_tag(tags, language, model_name)


def choose_tag(tags: list[str], language: str, model_name: str, flags: str = "source_tag or target_tag") -> str:
    """The tag that is `language`, or else names that language; of several, the one in its script."""
    if language in tags:
        return language
    fitting, script = _naming(language, tags), script_of(language)
    in_script = [tag for tag in fitting if stated_script(tag) in (script, None)]
    is_explicit = bool(fitting) and script != script_of(_parsed(language).language)
    if fitting and not in_script and (is_explicit or stated_script(language)):
        raise InputError(
            f"{model_name} has {language!r} only in another script, as {' and '.join(fitting)}. "
            f"To use that all the same, give it as {flags}."
        )
    in_script = [tag for tag in in_script if stated_script(tag) == script and is_explicit] or in_script
    if len(fitting := _closest(language, in_script or fitting)) > 1:
        raise InputError(
            f"{model_name} has several tags for the language {language!r}. Give {flags} one of {', '.join(fitting)}."
        )
    if not fitting:
        examples = dict.fromkeys([*difflib.get_close_matches(language, tags), *_naming("de", tags), tags[0]])
        raise InputError(
            f"{model_name} has no tag for the language {language!r}. "
            f"Give {flags} one of its {len(tags)} tags, such as {', '.join(examples)}."
        )
    if is_explicit and not stated_script(fitting[0]):
        logger.warning(f"{model_name} has the tag {fitting[0]} for {language}, which does not choose the script.")
    return fitting[0]


def missing_tag(tokenizer: PreTrainedTokenizerBase, language: str) -> str | None:
    """The token to add, in the model's own style, if it has tags but none for this language in any script."""
    tags = list(language_ids(tokenizer)) if hasattr(tokenizer, "src_lang") else []
    if not tags or language in tags or _naming(language, tags) or not (parsed := parse_tag(language)):
        return None
    if isinstance(tokenizer, M2M100Tokenizer):
        return f"__{parsed.language}__"
    return f"{parsed.language}_{'XX' if hasattr(tokenizer, 'lang_code_to_id') else script_of(language) or 'Zzzz'}"


def missing_target_tokens(tokenizer: PreTrainedTokenizerBase, prefix: str, language: str) -> list[str]:
    """Likewise the >>code<< in an OPUS-MT prefix, if it names the target `language`."""
    known = list(language_ids(tokenizer))
    given = [token for token in TARGET_TOKEN.findall(prefix) if _naming(language, [token[2:-2]])]
    return given if known and not _naming(language, known) else []


def target_tokens(tokenizer: PreTrainedTokenizerBase) -> dict[str, str]:
    """By their codes, if the source chooses among several targets: by >>deu<< in OPUS-MT, or by <2de> in MADLAD."""
    tokens = [] if hasattr(tokenizer, "src_lang") else [token for token in tokenizer.get_vocab() if token[-1:] in "<>"]
    known = {found[1] or found[2]: token for token in sorted(tokens) if (found := _EITHER_TOKEN.fullmatch(token))}
    return known if len(known) > 1 else {}


def target_prefix(tokenizer: PreTrainedTokenizerBase, language: str, model_name: str, flag: str) -> str:
    if not (known := target_tokens(tokenizer)):
        return ""
    if fitting := _naming(language, list(known)):
        return f"{known[choose_tag(fitting, language, model_name, flag)]} "
    raise InputError(
        f"{model_name} has no token for the target language {language!r}. Give {flag} one of its {len(known)} tokens, "
        f"such as '{min(known.values())} '."
    )


def savable(tokenizer: PreTrainedTokenizerBase) -> PreTrainedTokenizerBase:
    """M2M100's and mBART's tokenizers do not load with a language that they were not published with."""
    added = _added_tags(tokenizer) if hasattr(tokenizer, "lang_code_to_id") else {}
    if not (added and added.keys() & {tokenizer.src_lang, tokenizer.tgt_lang}):
        return tokenizer
    tokenizer, usual = copy.deepcopy(tokenizer), next(tag for tag in tokenizer.lang_code_to_id if tag not in added)
    _set_languages(tokenizer, *(usual if tag in added else tag for tag in (tokenizer.src_lang, tokenizer.tgt_lang)))
    return tokenizer


def check_prefix(tokenizer: PreTrainedTokenizerBase, prefix: str, model_name: str) -> None:
    """OPUS-MT takes its target language as a token such as >>deu<<, and would read any other as `<unk>`."""
    known = [] if hasattr(tokenizer, "src_lang") else list(language_ids(tokenizer))
    given = [token[2:-2] for token in TARGET_TOKEN.findall(prefix)]
    for code in (code for code in given if code not in known):
        if not known:
            raise InputError(f"{model_name} has no >>{code}<< token, nor any other such. Leave the prefix out.")
        similar = _naming(code, known) or difflib.get_close_matches(code, known, cutoff=0)
        raise InputError(f"{model_name} has no >>{code}<< token. Did you mean >>{'<< or >>'.join(similar[:3])}<<?")
    if len(known) > 1 and not given:
        raise InputError(f"{model_name} has several target languages. Choose one by a prefix such as >>{min(known)}<<.")
    if prefix and tokenizer.unk_token_id in tokenizer(prefix, add_special_tokens=False).input_ids:
        logger.warning(f"{model_name} cannot read all of the prefix {prefix!r}: a part becomes {tokenizer.unk_token}.")


def _naming(language: str, tags: Sequence[str]) -> list[str]:
    """The tags of that language, in any script and region; failing that, those of the language that stands for it."""
    wanted, found = _parsed(language), {tag: _parsed(tag).language for tag in tags}
    code = wanted.language if wanted.language in found.values() else _STAND_INS.get(wanted.language)
    return [tag for tag in found if found[tag] == code]


def _parsed(code: str) -> Tag:
    """Here any word is a language's code, also one too rare to be taken for that in a table's header."""
    language, *subtags = re.split("[-_]", code.lower())
    return parse_tag(code) or Tag(_OWN_CODES.get(language, language), frozenset(subtags))


def _closest(language: str, tags: list[str]) -> list[str]:
    """Those with the very code, then those that differ least in their regions: fa is pes_Arab, and fa-AF prs_Arab."""

    def distance(tag: str) -> tuple[int, bool]:
        own, wanted = ({subtag for subtag in _parsed(code).subtags if len(subtag) < 4} for code in (tag, language))
        return len(own ^ wanted), tag[:3].lower() != language[:3].lower()

    return [tag for tag in tags if distance(tag) == min(map(distance, tags))]


def tag_options(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, source: str, target: str
) -> dict[str, int | None]:
    """Fix the tokenizer's languages, also for when it is saved, and give the options of `generate` that match."""
    _set_languages(tokenizer, source, target)
    if model.config.model_type == "mbart" and not tokenizer.prefix_tokens:  # mBART-25 starts with the tag itself
        return {"decoder_start_token_id": language_ids(tokenizer)[target], "forced_bos_token_id": None}
    return {"decoder_start_token_id": tokenizer.eos_token_id, "forced_bos_token_id": language_ids(tokenizer)[target]}


def language_ids(tokenizer: PreTrainedTokenizerBase) -> dict[str, int]:
    """Each tag's token, with any that somebody has added. OPUS-MT's >>deu<< counts as the tag deu."""
    if hasattr(tokenizer, "src_lang"):
        return getattr(tokenizer, "lang_code_to_id", {}) | _added_tags(tokenizer)
    return {token[2:-2]: id_ for token, id_ in tokenizer.get_vocab().items() if TARGET_TOKEN.fullmatch(token)}


def _added_tags(tokenizer: PreTrainedTokenizerBase) -> dict[str, int]:
    """Those that are just added tokens, as all of NLLB's are. The other families keep a table of their own."""
    tags = {token.strip("_"): id_ for token, id_ in tokenizer.get_added_vocab().items() if _TAG.fullmatch(token)}
    return {tag: id_ for tag, id_ in tags.items() if tag not in getattr(tokenizer, "lang_code_to_id", ())}


def _set_languages(tokenizer: PreTrainedTokenizerBase, source: str, target: str) -> None:
    for tag, id_ in _added_tags(tokenizer).items() if isinstance(tokenizer, M2M100Tokenizer) else ():
        tokenizer.lang_code_to_token[tag], tokenizer.lang_token_to_id[f"__{tag}__"] = f"__{tag}__", id_
    tokenizer.src_lang, tokenizer.tgt_lang = source, target
    tokenizer.init_kwargs |= {"src_lang": source, "tgt_lang": target}
