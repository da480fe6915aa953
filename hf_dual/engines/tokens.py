"""An exported model's tokenizer, from the files that transformers saved beside it."""

import re
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from hf_dual.engines.ctranslate2 import Converted
from hf_dual.models.base import TARGET_TOKEN

_UNUSED = re.compile(r"<unused-\d+>")  # a row of the model that has no token
_LOOSE_SPACE = re.compile(r" (?=[.?!,]|n't|'m|'s|'ve|'re)")


class Backend:
    """Of a `tokenizer.json`."""

    def __init__(self, folder: Path, vocabulary: Converted, settings: dict[str, Any]) -> None:
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        self.tokenizer.encode_special_tokens = "template" not in settings  # which a prompt needs as they are

    def encode(self, texts: list[str], role: str) -> list[list[int]]:
        return [encoding.ids for encoding in self.tokenizer.encode_batch_fast(texts, add_special_tokens=False)]

    def decode(self, sequences: list[list[int]]) -> list[str]:
        return self.tokenizer.decode_batch(sequences, skip_special_tokens=False)


class Pieces:
    """Of OPUS-MT and M2M100, whose SentencePiece models number their pieces otherwise than the translator does."""

    def __init__(self, folder: Path, vocabulary: Converted, settings: dict[str, Any]) -> None:
        from sentencepiece import SentencePieceProcessor  # which other exports do without

        roles, self.vocabulary, self.unk = ("text", "text_target"), vocabulary, settings["unk"]
        files = (str(folder / Path(name).name) for name in settings["pieces"])
        self.models = {role: SentencePieceProcessor(file) for role, file in zip(roles, files, strict=True)}
        self.ids = {"text": {token: id_ for id_, token in enumerate(vocabulary.source_tokens)}}
        self.ids["text_target"] = vocabulary.target_ids

    def encode(self, texts: list[str], role: str) -> list[list[int]]:
        def pieces(text: str) -> list[str]:
            code = TARGET_TOKEN.match(text)
            return ([code[0]] if code else []) + self.models[role].encode(
                text[code.end() if code else 0 :], out_type=str
            )

        return [[self.ids[role].get(piece, self.unk) for piece in pieces(text)] for text in texts]

    def decode(self, sequences: list[list[int]]) -> list[str]:
        texts = ("".join(self.vocabulary.written(ids)) for ids in sequences)
        return [_UNUSED.sub("", text).replace("▁", " ") for text in texts]


def without_loose_spaces(text: str) -> str:
    """What transformers calls cleaning up the spaces of a tokenization."""
    return _LOOSE_SPACE.sub("", text.replace(" ' ", "'"))
