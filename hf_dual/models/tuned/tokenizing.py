"""Tokenising without transformers' wrapper, and each distinct word only once."""

import json
from collections.abc import Sequence
from itertools import chain

from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerBase, TokenizersBackend

from hf_dual.models.tokenizer import EOS, untrained_tokenizer


def is_plain(tokenizer: PreTrainedTokenizerBase) -> bool:
    """A subclass has logic of its own."""
    return type(tokenizer) is TokenizersBackend


def encode(tokenizer: TokenizersBackend, texts: list[str], special: bool, by_word: bool) -> list[list[int]]:
    backend = tokenizer.backend_tokenizer
    backend.no_padding()
    backend.no_truncation()
    backend.encode_special_tokens = True
    if by_word:  # `Scorer.token_ids` adds the EOS that this leaves out
        return encode_by_word(backend, texts)
    return [encoding.ids for encoding in backend.encode_batch_fast(texts, add_special_tokens=special)]


def works_by_word(backend: Tokenizer) -> bool:
    """Whether `backend` is built like ours, where a sentence's ids are those of its words, and then EOS.

    How many digits a token may have makes no difference to that.
    """
    ours, theirs = (json.loads(one.to_str().replace("{N}+", "{N}{1,3}")) for one in (untrained_tokenizer(), backend))
    backend.no_padding()
    return (
        all(ours[part] == theirs[part] for part in ("normalizer", "pre_tokenizer"))
        and all(token["special"] for token in theirs["added_tokens"])
        and backend.post_process(backend.encode("", add_special_tokens=False)).tokens == [EOS]
    )


def encode_by_word(backend: Tokenizer, texts: Sequence[str]) -> list[list[int]]:
    """The ids without EOS, for a tokenizer that `works_by_word`. Several times faster, since words repeat."""
    # Between two spaces there is an empty word, which has no ids of its own; such a text is encoded whole.
    sentences = [words if all(words := text.split(" ")) else [text] for text in texts]
    distinct = list(set(chain.from_iterable(sentences)))
    encodings = backend.encode_batch_fast(distinct, add_special_tokens=False)
    ids = {word: encoding.ids for word, encoding in zip(distinct, encodings, strict=True)}
    return [[token for word in words for token in ids[word]] for words in sentences]
