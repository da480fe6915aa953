"""Sentences as the phrase table sees them: bare words, and marks that know on which side they have no space."""

from collections import Counter
from collections.abc import Iterable, Sequence

from hf_dual.data.words import composed, is_mark, split_words

Tokens = tuple[str, ...]

GLUE = "\u2060"  # the word joiner, in place of a space that is not there


def to_tokens(text: str) -> Tokens:
    words = split_words(composed([text.replace(GLUE, "")])[0])
    tokens = [word.lstrip() for word in words]
    for index in range(1, len(words)):
        if words[index][0].isspace():
            continue
        if is_mark(words[index - 1]) and not is_mark(words[index]):
            tokens[index - 1] += GLUE
        else:
            tokens[index] = GLUE + tokens[index]
    return tuple(tokens)


def to_text(tokens: Iterable[str]) -> str:
    return " ".join(tokens).replace(f"{GLUE} {GLUE}", "").replace(f" {GLUE}", "").replace(f"{GLUE} ", "").strip(GLUE)


def capitalised(word: str) -> str:
    return word[:1].upper() + word[1:]


def first_word(tokens: Sequence[str]) -> int | None:
    return next((index for index, token in enumerate(tokens) if token.strip(GLUE)[:1].isalnum()), None)


def inner_counts(sentences: Iterable[Tokens]) -> Counter[str]:
    """Of the words that do not start their sentence, and so show their own case."""
    return Counter(token for tokens in sentences for token in tokens[(first_word(tokens) or 0) + 1 :])


def truecased(tokens: Tokens, counts: Counter[str]) -> Tokens:
    """With the first word in lower case, if it mostly has that elsewhere."""
    index = first_word(tokens)
    if index is None or counts[tokens[index].lower()] <= counts[tokens[index]]:
        return tokens
    return (*tokens[:index], tokens[index].lower(), *tokens[index + 1 :])
