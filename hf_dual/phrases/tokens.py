"""Sentences as the phrase table sees them: bare words, and marks that know on which side they have no space."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence

from hf_dual.data.words import Words, is_mark, split_words, tidy
from hf_dual.phrases.segmenter import Segmenter

Tokens = tuple[str, ...]

GLUE = "\x1f"  # in place of a space that is not there; in a text it counts as one, so no word has it


def to_tokens(text: str, segmenter: Segmenter | None = None) -> Tokens:
    return tokens_of((segmenter.split if segmenter else split_words)(tidy(text)))


def tokens_of(words: Words) -> Tokens:
    tokens = ["".join(word.split()) or "_" for word in words]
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
    return word[:1].title() + word[1:]  # Georgian has capitals, but none that starts a word


def first_word(tokens: Sequence[str]) -> int | None:
    return next((index for index, token in enumerate(tokens) if token.strip(GLUE)[:1].isalnum()), None)


def small_words(sentences: Iterable[Tokens]) -> list[str]:
    """Those that mostly have no capital, where they do not start their sentence."""
    counts = Counter(token for tokens in sentences for token in tokens[(first_word(tokens) or 0) + 1 :])
    return sorted(token for token, count in counts.items() if token.islower() and count > counts[capitalised(token)])


def truecased(tokens: Tokens, small: Container[str]) -> Tokens:
    index = first_word(tokens)
    if index is None or tokens[index].lower() not in small:
        return tokens
    return (*tokens[:index], tokens[index].lower(), *tokens[index + 1 :])
