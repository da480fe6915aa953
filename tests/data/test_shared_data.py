"""Public corpora, where a copy lies beside the checkout in shared/data. They may not be redistributed with it."""

import pytest
from builders import ROOT

from hf_dual.data.corpus import open_corpus
from hf_dual.data.request import Request

DATA = ROOT.parent / "shared/data"
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason=f"the public corpora are not in {DATA}")


def read(name, languages="en de"):
    return list(open_corpus(DATA / name, Request(tuple(languages.split()))))


@pytest.mark.parametrize(
    ("name", "languages", "count"),
    [
        ("multi30k/train", "en de", 29_000),
        ("multi30k/val", "en de", 1014),
        ("multi30k/test2016", "en de", 1000),
        ("multi30k/test2016.lc.tok", "en de", 1000),
        ("multi30k/mono.en.gz", "en", 115_548),
        ("multi30k/mono.de.gz", "de", 141_444),
        ("multi30k-low/train", "en de", 2900),
        ("multi30k-low/mono.en.gz", "en", 65_112),
        ("multi30k-low/mono.de.gz", "de", 77_273),
        ("wmt/newstest2009", "en de", 2525),
        ("wmt/newstest2013", "en de", 3000),
        ("wmt/newstest2014", "en de", 3003),
        ("wmt/sample10k", "en de", 10_000),
        ("tatoeba/deu.txt.gz", "en de", 169_197),
        ("formats/ImportTest1A.tmx", "en fr", 2),
        ("formats/ImportTest1B.tmx", "en fr", 1),
        ("formats/ImportTest1C.tmx", "en-US en-GB", 3),
        ("formats/ImportTest2A.tmx", "en fr", 7),
        ("formats/tico19.en-fr.tmx", "en fr", 3071),
        ("formats/tico19_terms_en_fr-FR.csv", "en fr", 336),
        ("formats/wmt-sample.xml", "en ha", 1000),
        ("sorbian/train", "de hsb", 59_813),
        ("formats/tatoeba_quotes_deu.tsv", "en de", 538),
    ],
)
def test_row_counts(name, languages, count):
    assert len(read(name, languages)) == count


def test_literal_quotes_are_unchanged():
    lines = (DATA / "formats/tatoeba_quotes_deu.tsv").read_text(encoding="utf-8").rstrip("\n").split("\n")
    assert ["\t".join(pair) for pair in read("formats/tatoeba_quotes_deu.tsv")] == lines
