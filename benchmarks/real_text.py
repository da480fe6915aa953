"""How a dual model does on text as people have it.

    python benchmarks/real_text.py MODEL --paragraphs DATA   BLEU with four sentences to a line, and with one
    python benchmarks/real_text.py MODEL --loops DATA        how many translations repeat themselves
    python benchmarks/real_text.py MODEL --markup DATA       how many keep their tags, well-formed
    python benchmarks/real_text.py MODEL --tags DATA         how often a tag encloses the same words as the reference's

For the last, the source's tags are put into the reference's own words, so that nothing but their place can differ.
"""

import argparse
import re
import time
from collections import Counter
from collections.abc import Sequence
from unittest import mock
from xml.etree import ElementTree

from hf_dual import DualModel
from hf_dual.data.corpus import open_corpus
from hf_dual.data.loading import evaluation_pairs
from hf_dual.data.mixing import chunks
from hf_dual.data.request import Request, SentencePair
from hf_dual.data.spans import SpanFinder
from hf_dual.decoding.decoder import translate
from hf_dual.engines.choice import open_engines
from hf_dual.evaluation.metrics import BLEU, Output
from hf_dual.runtime.console import command
from hf_dual.text.layout import lay_out
from hf_dual.text.placement import Placer, relative_position
from hf_dual.text.translator import LineTranslator

# Not the translator's own test: one to six words three times in a row, or four words three times anywhere.
_REPEATED = re.compile(r"(?<!\S)((?:\S+ ){1,6}?)\1\1|(?<!\S)((?:\S+ ){4}).*\2.*\2|(\w{2,8}?)\3{3}")


def translated(model: DualModel, lines: Sequence[str], as_lines: bool = True) -> list[str]:
    lang = model.config.target_lang
    beams = (
        [one.ranked for one in LineTranslator.open(model, lang).translate(lines)]
        if as_lines
        else translate(model, lines, lang)
    )
    return [best.text for (best,) in beams]


def paragraphs(model: DualModel, rows: list[SentencePair]) -> None:
    def joined(texts: Sequence[str]) -> list[str]:
        return list(map(" ".join, chunks(texts, 4)))

    translated(model, [rows[0][0]])
    for name, some in {"all": rows, "with a full stop": [row for row in rows if row[0][-1:] in ".!?"]}.items():
        sources, references = zip(*some, strict=True)
        started = time.process_time()
        raw = translated(model, sources, as_lines=False)
        middle, single = time.process_time(), translated(model, sources)
        ratio, same = (time.process_time() - middle) / (middle - started), sum(map(str.__eq__, raw, single))
        outputs = joined(single), translated(model, joined(sources))
        one, four = (BLEU.score(Output(model.config.target_lang, [], joined(references), texts)) for texts in outputs)
        print(f"{len(some)} sentences, {name}: BLEU {one:.2f} with one to a line, and {four:.2f} with four.")
        print(f"{same} are as the bare search gives them, in {ratio:.2f} times its processor time.")


def loops(model: DualModel, rows: list[SentencePair]) -> None:
    sources = [source for source, _ in rows]
    for name, as_lines in {"translate": True, "the bare search": False}.items():
        outputs = zip(sources, translated(model, sources, as_lines), strict=True)
        count = sum(bool(_REPEATED.search(f"{y} ") and not _REPEATED.search(f"{x} ")) for x, y in outputs)
        print(f"{count} of {len(rows)} lines repeat themselves after {name}.")


def elements(text: str) -> Counter[tuple[str, str]]:
    _, *inner = ElementTree.fromstring(f"<root>{text}</root>").iter()
    return Counter((one.tag, "".join(one.itertext()).strip()) for one in inner)


def markup(model: DualModel, rows: list[SentencePair]) -> None:
    sources, kept = [source for source, _ in rows], 0
    for source, output in zip(sources, translated(model, sources), strict=True):
        try:
            kept += sorted(t for t, _ in elements(source).elements()) == sorted(
                t for t, _ in elements(output).elements()
            )
        except ElementTree.ParseError:
            print(f"Not well-formed: {output}")
    print(f"{kept} of {len(rows)} outputs are well-formed and have their source's tags.")


def tags(model: DualModel, rows: list[SentencePair]) -> None:
    """Of the sentences with an element around some of their words. Code is copied, so it is left out."""
    cases, finder = [], SpanFinder()
    for row in rows:
        sources, references = (
            lay_out(*side, finder).sentences for side in zip(row, model.config.languages, strict=True)
        )
        for source, reference in zip(sources, references, strict=True) if len(sources) == len(references) else ():
            marks = [
                [mark for mark in one.root.walk() if mark.source != one.root.source] for one in (source, reference)
            ]
            is_whole = (
                all(mark.closing for mark in marks[0] + marks[1]) and not source.placeholders | reference.placeholders
            )
            if marks[0] and is_whole and sorted(m.opening for m in marks[0]) == sorted(m.opening for m in marks[1]):
                cases.append((source, reference))
    placer, texts = (
        Placer(open_engines(model), model.config.target_lang),
        [(source, other.text) for source, other in cases],
    )
    results = {"both directions": placer.finished(texts)}
    with mock.patch.object(placer, "locate", lambda questions: [[relative_position(one)] for one in questions]):
        results["relative position"] = placer.finished(texts)
    wanted = [Counter({key: n for key, n in elements(one.raw).items() if key[1] != one.text}) for _, one in cases]
    for name, outputs in results.items():
        right = sum((elements(output) & own).total() for output, own in zip(outputs, wanted, strict=True))
        total = sum(own.total() for own in wanted)
        print(f"By {name}, {right} of {total} elements ({right / total:.1%}) enclose the reference's words.")


@command
def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", metavar="MODEL")
    for measure in (measures := (paragraphs, loops, markup, tags)):
        parser.add_argument(f"--{measure.__name__}", metavar="DATA")
    parser.add_argument("--rows", type=int, nargs=2, metavar=("START", "END"), default=(0, None))
    parser.add_argument("--num_beams", type=int, default=12)
    arguments = parser.parse_args(argv)
    model = DualModel.from_pretrained(arguments.model)
    model.config.num_beams = arguments.num_beams
    for measure in measures:
        if data := getattr(arguments, measure.__name__):
            rows = evaluation_pairs(open_corpus(data, Request(model.config.languages), "test"))
            measure(model, rows[slice(*arguments.rows)])


if __name__ == "__main__":
    main()
