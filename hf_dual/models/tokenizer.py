"""The subword tokenizer of models trained from scratch."""

import json
from collections.abc import Iterable

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import PreTrainedTokenizerBase, TokenizersBackend

from hf_dual.data.words import plain
from hf_dual.errors import InputError
from hf_dual.runtime.memory import return_freed_memory

EOS, UNK, PAD = "</s>", "<unk>", "<pad>"
MAX_POSITIONS = 512
MIN_VOCAB_SIZE = 256 + 3  # every byte, and the special tokens

# Combining marks stay with their letters, or words in Indic scripts and Thai would fall apart at every vowel.
# No token has more than three digits, so a published vocabulary holds no telephone or account number.
_WORDS = r" ?[\p{L}\p{M}]+| ?\p{N}{1,3}| ?[^\s\p{L}\p{M}\p{N}]+|\s"


def train_tokenizer(sentences: Iterable[str], vocab_size: int) -> TokenizersBackend:
    """Byte-level BPE of at most `vocab_size` tokens: decoding gives back any text exactly, seen in training or not.

    `<pad>` has the last id and `<unk>` exists, though no text needs it, because CTranslate2 expects both of Marian.
    """
    if vocab_size < MIN_VOCAB_SIZE:
        raise InputError(f"vocab_size must be at least {MIN_VOCAB_SIZE}, to hold every byte; it is {vocab_size}.")
    tokenizer = _untrained()
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size - 1,
        min_frequency=2,
        special_tokens=[EOS, UNK],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(map(plain, sentences), trainer)
    return_freed_memory()  # in a script without spaces, it has held every clause
    learned = json.loads(tokenizer.to_str())["model"]
    vocab = {**learned["vocab"], PAD: len(learned["vocab"])}
    tokenizer.model = models.BPE(vocab, [tuple(merge) for merge in learned["merges"]])
    return _wrapped(tokenizer, EOS, UNK, PAD)


def adopt_tokenizer(own: PreTrainedTokenizerBase) -> TokenizersBackend:
    """Somebody's vocabulary, with what new models need: EOS after each sentence, and a pad token with the last id."""
    eos = own.eos_token or own.sep_token
    if not (eos and hasattr(own, "backend_tokenizer")):
        raise InputError(f"--tokenizer {own.name_or_path} needs an end-of-sentence token and a tokenizer.json.")
    tokenizer, pad = Tokenizer.from_str(own.backend_tokenizer.to_str()), own.pad_token
    unk = own.unk_token if own.unk_token not in (None, eos) else UNK
    tokenizer.add_special_tokens([unk])
    if pad in (None, eos, unk) or tokenizer.token_to_id(pad) != tokenizer.get_vocab_size() - 1:
        pad = next(name for name in (PAD, "<padding>", "<hf_dual_pad>") if tokenizer.token_to_id(name) is None)
        tokenizer.add_special_tokens([pad])
    return _wrapped(tokenizer, eos, unk, pad)


def final_tokens(tokenizer: PreTrainedTokenizerBase) -> set[int]:
    """Those that BPE has merged no further, so each of them occurs in the text that it has learnt from."""
    model = json.loads(tokenizer.backend_tokenizer.to_str())["model"]
    merges = model.get("merges", [])
    return {model["vocab"].get(token, -1) for token in set(map("".join, merges)).difference(*merges)}


def sentence_lengths(tokenizer: PreTrainedTokenizerBase, sentences: Iterable[str]) -> list[int]:
    """In tokens, with EOS."""
    return [len(ids) for ids in tokenizer(list(map(plain, sentences)), verbose=False).input_ids]


def _wrapped(tokenizer: Tokenizer, eos: str, unk: str, pad: str) -> TokenizersBackend:
    ending = [(eos, tokenizer.token_to_id(eos))]
    tokenizer.post_processor = processors.TemplateProcessing(single=f"$A {eos}", special_tokens=ending)
    return TokenizersBackend(
        tokenizer_object=tokenizer,
        eos_token=eos,
        unk_token=unk,
        pad_token=pad,
        model_max_length=MAX_POSITIONS,
        model_input_names=["input_ids", "attention_mask"],
        split_special_tokens=True,
        clean_up_tokenization_spaces=False,
    )


def _untrained() -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.Prepend(" ")  # so that the first word is split like any other
    words = pre_tokenizers.Split(Regex(_WORDS), behavior="isolated")
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([words, as_bytes])
    tokenizer.decoder = decoders.Sequence([decoders.ByteLevel(), decoders.Strip(" ", left=1)])
    return tokenizer
