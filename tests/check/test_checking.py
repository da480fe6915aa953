"""`hf-dual check` and `DualChecker`."""

import json

import pytest
from bs4 import BeautifulSoup
from builders import ENGLISH, GERMAN, PAIRS, fail, succeed, write_aligned

from hf_dual import DualChecker, InputError
from hf_dual.check import page as check_page
from hf_dual.check.checker import _listed
from hf_dual.text.numbers import Numbers

LONG = [(x, y) for x, y in PAIRS if len(y.split()) >= 7][:30]


def test_invented_and_cut_translations_score_worse_than_true_ones(trained, engine):
    checker, sources = DualChecker(trained, "de", engine=engine), [x for x, _ in LONG]
    true = checker.check(sources, [y for _, y in LONG])
    invented = checker.check(sources, [y for _, y in LONG[1:] + LONG[:1]])
    cut = checker.check(sources, [" ".join(y.split()[:3]) for _, y in LONG])
    for name, bad in {"hallucination_score": invented, "omission_score": cut}.items():
        assert sum(one[name] > other[name] for one, other in zip(bad, true, strict=True)) >= 28
    for name, bad in {"unsupported": invented, "omitted": cut}.items():
        assert sum(len(one[name]) for one in bad) > 2 * sum(len(one[name]) for one in true)
    assert sum("omission" in one["flags"] for one in cut) > 20 > 3 > sum(bool(one["flags"]) for one in true)
    (alone,) = checker.check(sources[:1], [LONG[0][1]])
    assert alone["omission_score"] == pytest.approx(true[0]["omission_score"], abs=1e-4)


def test_flags_and_rows_at_the_edges(trained):
    rows = {
        "copy": (ENGLISH[0], ENGLISH[0]),
        "loop": (ENGLISH[0], "Der Hund " * 5),
        "numbers": ("The 12 dogs.", "Die 21 Hunde."),
        "omission": (ENGLISH[0], ""),
        "hallucination": ("", GERMAN[0]),
        "too_long": ("dog " * 600, "Hund"),
    }
    checker = DualChecker(trained, "de")
    results = checker.check(*zip(*rows.values(), strict=True))
    assert all(flag in result["flags"] for flag, result in zip(rows, results, strict=True))
    assert results[-1]["omission_score"] is None
    same = ["", "-", "42", "Angela Merkel"]
    assert [one["flags"] + one["omitted"] for one in checker.check(same, same)] == [[]] * 4 and not checker.check(
        [], []
    )
    for wrong in (("a", "b"), (["a"], []), (["a"], [None])):
        with pytest.raises(InputError):
            checker.check(*wrong)


@pytest.mark.parametrize(
    ("source", "translation", "expected"),
    [
        ("1,000.50 dollars", "1.000,50 Dollar", False),
        ("10000 people", "10 000 Leute", False),
        ("on 24.12.2020", "on December 24, 2020", False),
        ("3 dogs at 9:00", "drei Hunde um 9 Uhr", False),
        ("٤٢ كلبا", "４２ dogs", False),
        ("in 2019", "im Jahr 2018", True),
        ("in 2019", "damals", True),
        ("3 dogs", "4 Hunde", True),
        ("1.5 m", "15 m", True),
        ("1,000", "100", True),
        ("3.25", "3,52", True),
    ],
)
def test_changed_numbers(source, translation, expected):
    compare = Numbers(("", "")).compare
    assert compare(source, translation).is_wrong is compare(translation, source).is_wrong is expected


def test_marked_letters_of_a_script_without_spaces_are_listed_together():
    assert _listed([("猫", True), ("が", True), ("寝", False), ("る", True), (" big", True), (" dog", True)]) == [
        "猫が",
        "る",
        "big",
        "dog",
    ]


def test_the_command_keeps_order_and_columns_and_its_page_keeps_text_as_text(pair_folder, trained, write, monkeypatch):
    script = '<script>alert("x")</script> &amp; {{ 7 * 7 }}'
    rows = [(y, x) for x, y in PAIRS[:3]] + [(GERMAN[3], script), (LONG[0][1], "The")]
    data = write("<i>.jsonl", "".join(json.dumps({"en": y, "de": x, "id": n}) + "\n" for n, (x, y) in enumerate(rows)))
    command = ["check", pair_folder, "--data", data, "--to", "en", "--html", (path := data.with_name("page.html"))]
    printed = [json.loads(line) for line in succeed(*command).splitlines()]
    expected = DualChecker(trained, "en").check(*zip(*rows, strict=True))
    assert printed == [
        {"de": x, "en": y, "id": n} | one for n, ((x, y), one) in enumerate(zip(rows, expected, strict=True))
    ]
    page = BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")
    assert len(page.select("script, i, [src], [href]")) == 1 and "<i>.jsonl" in page.title.text
    shown = [[cell.text.strip() for cell in row.select("td")] for row in page.select("tr")[1:]]
    assert {row[0] for row in shown[:2]} == {"4", "5"} and all(
        tuple(row[2:4]) == rows[int(row[0]) - 1] for row in shown
    )
    assert (
        [mark.text for mark in page.select("td mark.omitted")]
        == [word for row in shown for word in printed[int(row[0]) - 1]["omitted"]]
        != []
    )
    monkeypatch.setattr(check_page, "MOST_LINES", 2)
    succeed(*command)
    assert path.read_text(encoding="utf-8").count("<tr") == 3 and "the worst 2." in path.read_text(encoding="utf-8")


def test_a_malformed_row_names_its_line_and_leaves_the_old_page(pair_folder, write, tmp_path):
    page, data = write("page.html", "old"), write("data.jsonl", '{"en": "a", "de": "b"}\n{"en": "a"\n')
    assert "line 2" in fail("check", pair_folder, "--data", data, "--to", "de", "--html", page)
    assert "not into 'fr'" in fail(
        "check", pair_folder, "--data", write_aligned(tmp_path / "d", PAIRS[:2]), "--to", "fr"
    )
    assert page.read_text() == "old"
