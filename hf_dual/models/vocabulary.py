"""Giving a pretrained model the characters and the language tags that it lacks.

`add_tokens` will not do for a character: the tokenizer would start a new word after it, and so write "w ě m" for
"wěm". It has to become a piece of the subword model itself, which is why the tokenizer's files are edited.
"""

import atexit
import base64
import json
import shutil
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from sentencepiece import SentencePieceNormalizer, sentencepiece_model_pb2, set_min_log_level
from transformers import M2M100Tokenizer, MarianTokenizer, PreTrainedModel, PreTrainedTokenizerBase

from hf_dual.models.loading import load_tokenizer
from hf_dual.models.tags import savable


def unknown_characters(tokenizer: PreTrainedTokenizerBase, counts: Counter[str], role: str = "text") -> Counter[str]:
    """Those of the `counts` that become `<unk>`, in a source or, as "text_target", in a target."""
    characters = [character for character in counts if not character.isspace()]
    if tokenizer.unk_token_id is None or not characters:
        return Counter()
    # By the token and not by its id, since a vocabulary may have it twice.
    tokens = map(tokenizer.convert_ids_to_tokens, tokenizer(**{role: characters}, add_special_tokens=False).input_ids)
    return Counter(
        {
            character: counts[character]
            for character, own in zip(characters, tokens, strict=True)
            if tokenizer.unk_token in own
        }
    )


def unwritable_characters(tokenizer: PreTrainedTokenizerBase, counts: Counter[str]) -> Counter[str]:
    """Those that do not come back from a target's tokens: the unknown ones, and those that the normaliser rewrites."""
    characters = [
        character for character in counts if character.strip("▁").strip() and unicodedata.category(character) != "Cc"
    ]
    if not characters:
        return Counter()
    # Between digits, which no accent combines with.
    encoded = tokenizer(text_target=[f"1{character}1" for character in characters], add_special_tokens=False).input_ids
    decoded = tokenizer.batch_decode(encoded, skip_special_tokens=True)
    return Counter(
        {
            character: counts[character]
            for character, text in zip(characters, decoded, strict=True)
            if character not in text
        }
    )


def can_grow(tokenizer: PreTrainedTokenizerBase) -> bool:
    if isinstance(tokenizer, MarianTokenizer | M2M100Tokenizer):
        return not getattr(tokenizer, "separate_vocabs", False)
    return tokenizer.is_fast and type(tokenizer.backend_tokenizer.model).__name__ in ("Unigram", "BPE")


def add_characters(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, characters: Iterable[str]
) -> tuple[PreTrainedTokenizerBase, torch.Tensor]:
    """A tokenizer that has them and leaves them as they are, and the `copy_embeddings` of the model, grown in place.

    Each embedding starts as that of the character's plainest form, such as e for ě and 2 for ².
    """
    pieces, folder, old = sorted(characters), _saved(tokenizer), all_tokens(tokenizer)
    new = [piece for piece in pieces if piece not in old]
    if tokenizer.is_fast:
        _add_to_backend(folder / "tokenizer.json", new, old, pieces)
    else:
        _add_to_sentencepiece(folder, pieces)
        _add_to_table(folder, new)
    grown = load_tokenizer(folder)
    origins = {piece: old.get(unicodedata.normalize("NFKD", piece)[0], tokenizer.unk_token_id) for piece in new} | old
    ids = {id_: origins[token] for token, id_ in all_tokens(grown).items() if token in origins}
    return grown, copy_embeddings(model, ids)


def add_tag(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, token: str) -> PreTrainedTokenizerBase:
    """Likewise for one special token, whose embedding starts as that of `<unk>`."""
    folder, old = _saved(tokenizer), all_tokens(tokenizer)
    if isinstance(tokenizer, MarianTokenizer):
        _add_to_table(folder, [token])
    grown = load_tokenizer(folder)
    if not isinstance(tokenizer, MarianTokenizer):
        # M2M100 may leave its own tags out of its size, and the new one would then get the id of the first.
        unlisted = [known for known in sorted(old, key=old.__getitem__) if old[known] >= len(grown)]
        grown.add_special_tokens({"extra_special_tokens": [*unlisted, token]}, replace_extra_special_tokens=False)
    copy_embeddings(model, {grown.convert_tokens_to_ids(token): tokenizer.unk_token_id})
    return grown


@torch.no_grad()
def copy_embeddings(model: PreTrainedModel, origins: dict[int, int], kept: int | None = None) -> torch.Tensor:
    """Give each id the rows of its origin, and return the origin of every row. Of those, only so many are `kept`.

    `resize_token_embeddings` would tie flan-T5's output layer to its input.
    """
    config = model.config if model.config.is_encoder_decoder else model.config.get_text_config()
    origins = {id_: origin for id_, origin in origins.items() if id_ != origin}
    halves = [model, model.get_encoder(), model.get_decoder()] if model.config.is_encoder_decoder else [model]
    weights = {half.get_input_embeddings().weight for half in halves} | {model.get_output_embeddings().weight}
    rows = torch.arange(max(size := config.vocab_size, max(origins, default=0) + 1)).clamp(max=size - 1)
    rows[list(origins)] = torch.tensor(list(origins.values()), dtype=torch.long)
    rows = rows[:kept]
    for weight in weights:
        weight.data = weight.data[rows]
    for module in model.modules():
        if getattr(module, "weight", None) in weights:
            setattr(module, "out_features" if isinstance(module, torch.nn.Linear) else "num_embeddings", len(rows))
    if hasattr(model, "final_logits_bias"):
        model.final_logits_bias = model.final_logits_bias[:, rows]
    config.update({name: len(rows) for name in ("vocab_size", "decoder_vocab_size") if name in config})
    vars(model)["has_grown"] = True  # so its name on the Hub no longer stands for it
    return rows


def all_tokens(tokenizer: PreTrainedTokenizerBase) -> dict[str, int]:
    return tokenizer.get_vocab() | getattr(tokenizer, "lang_token_to_id", {})


def _saved(tokenizer: PreTrainedTokenizerBase) -> Path:
    """In a folder that lasts, since a SentencePiece tokenizer reads its files again whenever it is copied or saved."""
    atexit.register(shutil.rmtree, folder := Path(tempfile.mkdtemp(prefix="hf-dual-")), ignore_errors=True)
    savable(tokenizer).save_pretrained(folder)
    return folder


@contextmanager
def _editing(path: Path) -> Iterator[Any]:
    yield (content := json.loads(path.read_bytes()))
    path.write_text(json.dumps(content))


def _add_to_backend(path: Path, new: list[str], old: dict[str, int], kept: list[str]) -> None:
    """The added tokens after the model's own join it first, which keeps their ids."""
    with _editing(path) as backend:
        normaliser = backend["normalizer"] or {}
        for step in normaliser.get("normalizers", [normaliser]):
            if step.get("precompiled_charsmap"):
                rules = _sparing(base64.b64decode(step["precompiled_charsmap"]), kept)
                step["precompiled_charsmap"] = base64.b64encode(rules).decode()
            elif step.get("type") in ("NFKC", "Nmt"):
                step["type"] = "NFC"
        vocab = backend["model"]["vocab"]
        tokens = [token for token in sorted(old, key=old.__getitem__) if old[token] >= len(vocab)] + new
        if isinstance(vocab, dict):
            vocab |= {token: len(vocab) + number for number, token in enumerate(tokens)}
        else:
            lowest = min(score for _, score in vocab)
            vocab += [[token, lowest] for token in tokens]


def _sparing(rules: bytes, kept: list[str]) -> bytes:
    """SentencePiece's compiled `rules` of normalisation, less those that rewrite one of the `kept` characters."""
    spec = sentencepiece_model_pb2.NormalizerSpec  # type: ignore[attr-defined]
    listed = dict(SentencePieceNormalizer(normalizer_spec=spec(precompiled_charsmap=rules)).Decompile())
    if not (rewritten := listed.keys() & kept):
        return rules
    set_min_log_level(2)
    spared = SentencePieceNormalizer(norm_map=[rule for rule in listed.items() if rewritten.isdisjoint(rule[0])])
    return spec.FromString(spared.serialized_normalizer_spec()).precompiled_charsmap


def _add_to_sentencepiece(folder: Path, pieces: list[str]) -> None:
    for path in (*folder.glob("*.spm"), *folder.glob("*.model")):
        proto = sentencepiece_model_pb2.ModelProto.FromString(path.read_bytes())  # type: ignore[attr-defined]
        known, lowest = {entry.piece for entry in proto.pieces}, min(entry.score for entry in proto.pieces)
        proto.pieces.extend(proto.SentencePiece(piece=piece, score=lowest) for piece in pieces if piece not in known)
        if rules := proto.normalizer_spec.precompiled_charsmap:
            proto.normalizer_spec.precompiled_charsmap = _sparing(rules, pieces)
        path.write_bytes(proto.SerializeToString())


def _add_to_table(folder: Path, new: list[str]) -> None:
    """M2M100 counts its tags from the end of the table, so whatever comes after that moves up."""
    with _editing(folder / "vocab.json") as vocab:
        size = len(vocab)
        vocab |= {token: size + number for number, token in enumerate(new)}
    with _editing(folder / "tokenizer_config.json") as config:
        added = config.get("added_tokens_decoder", {})
        config["added_tokens_decoder"] = {int(id_) + len(new) * (int(id_) >= size): added[id_] for id_ in added}
    (folder / "added_tokens.json").unlink(missing_ok=True)  # an older copy of the same
