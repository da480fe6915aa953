"""Documents against the same sentences as lines, and at ten times the size.

    python benchmarks/document_speed.py MODEL --sentences FILE

The sentences are in the model's source language. A paragraph has three, and with --emphasis one of its words is bold.
The scaling runs copy each sentence in place of translating it, so that they measure the formats alone.
"""

import argparse
import io
import json
import time
import tracemalloc
from collections.abc import Callable, Sequence
from html import escape
from itertools import cycle, islice
from pathlib import Path
from unittest import mock

import docx

from hf_dual import DualModel
from hf_dual.data.mixing import chunks
from hf_dual.decoding.candidates import Candidate
from hf_dual.documents.translation import translated
from hf_dual.runtime.console import command
from hf_dual.text.translator import LineTranslator


def documents(sentences: list[str], emphasis: bool) -> dict[str, bytes]:
    paragraphs = [" ".join(some) for some in chunks(sentences, 3)]

    def marked(opening: str, closing: str, escaped: Callable[[str], str] = escape) -> list[str]:
        split = (text.split(" ", 2) for text in paragraphs)
        marks = (opening, closing) if emphasis else ("", "")
        return [f"{escaped(a)} {marks[0]}{escaped(b)}{marks[1]} {escaped(rest)}" for a, b, rest in split]

    word = docx.Document()
    for first, second, rest in (text.split(" ", 2) for text in paragraphs):
        paragraph = word.add_paragraph(f"{first} ")
        paragraph.add_run(second).bold = emphasis or None
        paragraph.add_run(f" {rest}")
    word.save(file := io.BytesIO())
    units = (f'<trans-unit id="u"><source>{text}</source></trans-unit>' for text in marked('<g id="1">', "</g>"))
    texts = {
        "text": "\n".join(sentences),
        "markdown": "\n\n".join(marked("**", "**", str)),
        "html": "\n".join(f"<p>{text}</p>" for text in marked("<b>", "</b>")),
        "po": "".join(f'msgid {json.dumps(text, ensure_ascii=False)}\nmsgstr ""\n\n' for text in paragraphs),
        "xliff": f'<xliff version="1.2"><file><body>{"".join(units)}</body></file></xliff>',
        "json": json.dumps(dict(enumerate(paragraphs))),
        "srt": "".join(f"1\n0:0:{n % 6}0,0 --> 0:0:{n % 6}1,0\n{text}\n\n" for n, text in enumerate(sentences)),
    }
    return {name: text.encode() for name, text in texts.items()} | {"docx": file.getvalue()}


def seconds(data: bytes, format: str, translator: LineTranslator) -> float:
    started = time.process_time()
    translated(data, format, format, translator)
    return time.process_time() - started


def cost(data: bytes, format: str, translator: LineTranslator) -> tuple[float, int]:
    """The seconds, and the peak of the memory in another run."""
    spent = seconds(data, format, translator)
    tracemalloc.start()
    translated(data, format, format, translator)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return spent, peak


@command
def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--sentences", type=Path, required=True)
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--emphasis", action="store_true")
    flags = parser.parse_args(argv)
    lines = [line for line in flags.sentences.read_text(encoding="utf-8").split("\n") if line.endswith(".")]
    model = DualModel.from_pretrained(flags.model)
    translator = LineTranslator.open(model, model.config.target_lang)
    made = documents(lines[: flags.count], flags.emphasis)
    seconds(made["text"], "text", translator)  # which converts the models and fills the caches
    times = {format: seconds(data, format, translator) for format, data in made.items()}

    numbered = [f"{n} {line}" for n, line in enumerate(islice(cycle(lines), 10 * flags.count))]
    small, large = documents(numbered[: flags.count], False), documents(numbered, False)
    with (
        mock.patch.object(
            translator.decoder, "candidates", lambda texts, _: [[Candidate(f"{text} ")] for text in texts]
        ),
        mock.patch.object(translator.judge, "are_translated", lambda texts: [False] * len(texts)),
    ):
        for format in made:
            (time_1, peak_1), (time_10, peak_10) = (cost(some[format], format, translator) for some in (small, large))
            print(
                f"{format}: {times['text'] / times[format]:.2f} of the speed of lines; ten times the size takes "
                f"{time_10 / time_1:.1f} times the time and {peak_10 / peak_1:.1f} times the memory"
            )


if __name__ == "__main__":
    main()
