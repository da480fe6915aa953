"""Functions in place of a pair's search, so that a test decides what the model writes."""

import re
from contextlib import contextmanager
from unittest import mock

from hf_dual.decoding.candidates import Candidate
from hf_dual.decoding.decoder import Decoder
from hf_dual.documents.translation import translated
from hf_dual.text.language import LanguageJudge
from hf_dual.text.placement import Placer, relative_position
from hf_dual.text.translator import LineTranslator

HOSTILE = [
    "<script>alert(1)</script>",
    "</target></w:t></p>",
    "]]>",
    "-->",
    "&amp; &#60; &",
    '" onload="x',
    "\\",
    "%s %(n)d 5% d",
    "{x} } {",
    "[a](http://evil.example) ![b](c)",
    "*a* _b_ `c` ~~d~~ $e$",
    "| a |",
    "# h",
    "=1+1",
    "1. a",
    "'",
    "\ufdd0w0\ufdd1 \x00\x0b",
    "www.evil.org",
]


def unchanged(text):
    return text


def marked(text):
    """Each word with an ending, so that one can see what was translated."""
    return re.sub(r"(?<!\w)(?!X\d)[^\W\d_]+(?!\w)", r"\g<0>ö", text)


@contextmanager
def writing(function):
    """Gives the list of the sentences that the model reads. Tags are placed by their position."""
    read = []

    def search(self, sentences, *_):
        read.extend(sentences)
        return [[Candidate(function(sentence))] for sentence in sentences]

    with (
        mock.patch.object(Decoder, "candidates", search),
        mock.patch.object(Decoder, "scored", lambda self, sources, lists: lists),
        mock.patch.object(LanguageJudge, "are_translated", lambda self, texts: [False] * len(texts)),
        mock.patch.object(Placer, "locate", lambda self, questions: [[relative_position(one)] for one in questions]),
    ):
        yield read


def document(pair, content, format, to="de"):
    """The translation of a text as a text, or of bytes as bytes."""
    data = content.encode() if isinstance(content, str) else content
    result, _ = translated(data, format, "in", LineTranslator.open(pair, to, num_beams=2))
    return result.decode() if isinstance(content, str) else result
