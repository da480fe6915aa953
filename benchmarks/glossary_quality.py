"""How many of a glossary's terms a dual model uses, at what BLEU, and in how much time.

    python benchmarks/glossary_quality.py MODEL --terms FILE
    python benchmarks/glossary_quality.py MODEL --data DATA

FILE has JSON Lines with a key for each language and `terms`, which are that sentence's glossary. From DATA the terms
are drawn: linked words that the model's lexicon has seen at most twice, one for each sentence. A term counts as used if
the translation has its very letters, in any case, or else "in some form" if it has an inflected form.
"""

import argparse
import json
import random
import time
from collections.abc import Sequence
from pathlib import Path
from string import ascii_lowercase
from unittest import mock

from hf_dual import DualModel
from hf_dual.data.corpus import open_corpus
from hf_dual.data.request import Request
from hf_dual.data.words import split_words
from hf_dual.evaluation.metrics import BLEU, Output
from hf_dual.phrases.alignment import align
from hf_dual.runtime.console import command
from hf_dual.text.glossary import Glossary
from hf_dual.text.resources import open_glossary
from hf_dual.text.translator import LineTranslator

Case = tuple[str, str, dict[str, str]]


def rare_terms(model: DualModel, data: str) -> list[Case]:
    lexicon, rows = model.xy.lexicon, [(x, y) for x, y in open_corpus(data, Request(model.config.languages)) if x and y]
    assert lexicon
    known = [([word], split_words(next(iter(found)))) for word, found in lexicon.translations.items()]
    words, cases = [(split_words(x), split_words(y)) for x, y in rows], []
    for row, (x, y), links in zip(rows, words, align(words + known), strict=False):
        single = [(x[i].strip(), y[j].strip()) for i, j in links if sum(i == a or j == b for a, b in links) == 1]
        rare = [(a, b) for a, b in single if lexicon.counts.get(a, 0) <= 2 and a != b and min(len(a), len(b)) > 4]
        cases += [(*row, dict(rare[:1]))] if rare and rare[0][0].isalpha() else []
    return cases


@command
def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    either = parser.add_mutually_exclusive_group(required=True)
    either.add_argument("--terms", type=Path)
    either.add_argument("--data")
    parser.add_argument("--count", type=int, default=250)
    parser.add_argument("--num_beams", type=int)
    flags = parser.parse_args(argv)
    model = DualModel.from_pretrained(flags.model)
    x, y = model.config.languages
    if flags.terms:
        cases = [(row[x], row[y], row["terms"]) for row in map(json.loads, flags.terms.read_bytes().splitlines())]
    else:
        cases = rare_terms(model, flags.data)
    cases, translator = cases[: flags.count], LineTranslator.open(model, y, num_beams=flags.num_beams)
    sources, references = [case[0] for case in cases], [case[1] for case in cases]
    glossaries = [open_glossary(terms, translator.judge, is_forward=True) for *_, terms in cases]

    def report(name: str, glossary: Glossary | None) -> None:
        translator.glossary, started = glossary, time.process_time()
        texts = [result.text for result in translator.translate(sources)]
        spent, exact, inflected = time.process_time() - started, list[bool](), list[bool]()
        for text, own in zip(texts, glossaries, strict=True):
            for term in (term for some in own.terms.values() for term in some):
                exact.append(term.targets[0].lower() in text.lower())
                inflected.append(exact[-1] or bool(own.place(term, split_words(text))))
        print(
            f"{name}: {sum(exact) / len(exact):.1%} of {len(exact)} terms used, {sum(inflected) / len(exact):.1%} in "
            f"some form; BLEU {BLEU.score(Output(y, [], references, texts)):.2f}; {spent:.1f} s"
        )

    translator.translate(sources[:8])  # which converts the models
    report("No glossary", None)
    # To translate all sentences together, each is given its own glossary's matches.
    layouts = [translator.layout(source) for source in sources]
    own = {one.text: glossary for layout, glossary in zip(layouts, glossaries, strict=True) for one in layout.sentences}
    shared = open_glossary({}, translator.judge, is_forward=True)
    with mock.patch.object(shared, "matches", lambda words: own.get("".join(words), glossaries[0]).matches(words)):
        report("Each sentence's terms", shared)
    chance = random.Random(0)
    made_up = {"".join(chance.choices(ascii_lowercase, k=9)): f"Wort{number}" for number in range(10_000)}
    report("10,000 terms that no sentence has", open_glossary(made_up, translator.judge, is_forward=True))


if __name__ == "__main__":
    main()
