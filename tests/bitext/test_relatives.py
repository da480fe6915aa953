import pytest

from hf_dual.bitext.dictionary import read_dictionary, senses
from hf_dual.bitext.relatives import worth
from hf_dual.bitext.respelling import respelt
from hf_dual.data.grammar import generate_pairs
from hf_dual.data.request import Request

PAIRS = generate_pairs(1300, seed=6)
CYRILLIC = str.maketrans("abcdefghijklmnoprstuvwzäöüßq", "абцдефгхийклмнопрстувшзяёющч")


def shifted(text):
    """Regular changes of spelling, and a common word that is another altogether."""
    return text.replace(" und ", " plus ").replace("sch", "š").replace("en ", "an ").replace("u", "o").replace("k", "c")


def in_cyrillic(text):
    return "".join(c.lower().translate(CYRILLIC).upper() if c.isupper() else c.translate(CYRILLIC) for c in text)


@pytest.mark.parametrize(("change", "real"), [(shifted, 0), (shifted, 100), (in_cyrillic, 200)])
def test_a_relative_is_respelt(change, real):
    related = [(x, change(y)) for x, y in PAIRS[:600]]
    found = respelt(related, PAIRS[600 : 600 + real], [y for _, y in PAIRS[800:]])
    words = [
        both for (_, a), (_, b) in zip(found, PAIRS, strict=False) for both in zip(a.split(), b.split(), strict=True)
    ]
    assert [x for x, _ in found] == [x for x, _ in related]
    assert sum(ours == right for ours, right in words) > 0.94 * len(words)


def test_validation_takes_what_helps_and_leaves_the_rest():
    real, validation, text = PAIRS[:25], PAIRS[1200:], [y for _, y in PAIRS[800:1200]]
    unrelated = [(x, x[::-1]) for x, _ in PAIRS[100:400]]
    assert [bool(worth(rows, 1, real, text, validation, "de")[0]) for rows in (PAIRS[100:400], unrelated)] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("Hund, Köter", ["Hund", "Köter"]),
        ("Bank; Ufer", ["Bank", "Ufer"]),
        ("laufen (v.)", ["laufen"]),
        ("Bank {f} (Geld, Kredit) / Ufer [geogr.]", ["Bank", "Ufer"]),
        ("1. Schloss 2. Burg", ["Schloss", "Burg"]),
        ("Hund m., -e", ["Hund"]),
        ("1,5 km/h", ["1,5 km/h"]),
        ("Guten Tag, wie geht es?", ["Guten Tag, wie geht es?"]),
        ("狗、犬", ["狗", "犬"]),
    ],
)
def test_cells_as_dictionaries_write_them(cell, expected):
    assert senses(cell) == expected


def test_the_first_sense_counts_most_and_unnamed_columns_are_turned(write):
    path = write("d.tsv", "Hund; Köter\tdog\nKatze\tcat\tan animal\nMann\tman\nKind\t\n")
    rows = read_dictionary(path, Request(("en", "de")), PAIRS)
    assert rows == [("dog", "Hund"), ("dog", "Hund"), ("dog", "Köter"), ("cat", "Katze"), ("man", "Mann")]
