"""The subword tokenizer of models trained from scratch."""

import json
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import chain

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import TokenizersBackend

from hf_dual.errors import InputError

EOS, UNK, PAD = "</s>", "<unk>", "<pad>"
MAX_POSITIONS = 512
MIN_VOCAB_SIZE = 256 + 3  # every byte, and the special tokens

# Combining marks stay with their letters, or words in Indic scripts and Thai would fall apart at every vowel.
_WORDS = r" ?[\p{L}\p{M}]+| ?\p{N}+| ?[^\s\p{L}\p{M}\p{N}]+|\s"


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
    tokenizer.train_from_iterator((unicodedata.normalize("NFC", sentence) for sentence in sentences), trainer)
    learned = json.loads(tokenizer.to_str())["model"]
    vocab = {**learned["vocab"], PAD: len(learned["vocab"])}
    tokenizer.model = models.BPE(vocab, [tuple(merge) for merge in learned["merges"]])
    tokenizer.post_processor = processors.TemplateProcessing(single=f"$A {EOS}", special_tokens=[(EOS, vocab[EOS])])
    return TokenizersBackend(
        tokenizer_object=tokenizer,
        eos_token=EOS,
        unk_token=UNK,
        pad_token=PAD,
        model_max_length=MAX_POSITIONS,
        model_input_names=["input_ids", "attention_mask"],
        split_special_tokens=True,
        clean_up_tokenization_spaces=False,
    )


def works_by_word(backend: Tokenizer) -> bool:
    """Whether `backend` is built like ours, where a sentence's ids are those of its words, and then EOS."""
    ours, theirs = json.loads(_untrained().to_str()), json.loads(backend.to_str())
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


def _untrained() -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.Prepend(" ")  # so that the first word is split like any other
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(_WORDS), behavior="isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.Sequence([decoders.ByteLevel(), decoders.Strip(" ", left=1)])
    return tokenizer
