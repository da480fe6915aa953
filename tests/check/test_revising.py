"""Thresholds that fit the pair, the checks that need no model, and the page in a browser."""

import json
import os
import re
import shutil
import subprocess

import pytest
from builders import PAIRS, succeed, write_aligned

from hf_dual import DualChecker, DualModel
from hf_dual.check.checker import Finding
from hf_dual.check.evidence import THRESHOLDS
from hf_dual.check.formal import formal_flags, parts_of
from hf_dual.check.page import CheckPage
from hf_dual.text.numbers import Numbers

RIGHT = [(x, y) for x, y in PAIRS if len(y.split()) >= 5][:100]
UNRELATED = [(x, y) for (x, _), (_, y) in zip(RIGHT, RIGHT[7:] + RIGHT[:7], strict=True)]


def flagged(checker, rows):
    return sum(bool({"hallucination", "omission"} & {*one["flags"]}) for one in checker.check(*zip(*rows, strict=True)))


@pytest.mark.parametrize("shape", ["{}", "<p>{}</p> https://example.com/a"])
def test_a_pair_finds_its_thresholds_in_the_data_at_hand(trained, shape):
    right, unrelated = ([tuple(map(shape.format, row)) for row in rows] for rows in (RIGHT, UNRELATED))
    assert flagged(DualChecker(trained, "de"), right) <= 5 and flagged(DualChecker(trained, "de"), unrelated) >= 90


@pytest.mark.slow
def test_tuning_stores_thresholds_that_serve_a_single_line(pair_folder, tmp_path):
    folder = shutil.copytree(pair_folder, tmp_path / "pair", ignore=shutil.ignore_patterns("_run"))
    succeed("tune", folder, "--data", write_aligned(tmp_path / "val", PAIRS[300:360]), "--two_term")
    pair = DualModel.from_pretrained(folder)
    assert sum(flagged(DualChecker(pair, "de"), [row]) for row in UNRELATED[:20]) >= 17
    assert flagged(DualChecker(pair, "de"), RIGHT) <= 5


@pytest.mark.parametrize(
    ("source", "translation", "expected"),
    [
        ("Take 0.5 mg", "Nimm 5 mg", "numbers"),
        ("0.05", "0,5", "numbers"),
        ("It is -5", "Es ist 5", "numbers"),
        ("1.5", "5,1", "numbers"),
        ("1,250.5 <x id='7'/>", "1.250,5 <x id='7'/>", ""),
        ("Hi {name}", "Hallo", "placeholders"),
        ("{count} dogs", "{Anzahl} Hunde", "placeholders"),
        ("%s dogs", "%d Hunde", "placeholders"),
        ("%s has %d", "%d hat %s", "placeholders"),
        ("%s has %d", "%2$d hat %1$s", ""),
        ("{n, plural, other {# dogs}}", "{n, plural, other {# Hunde}}", ""),
        ("<b>Dog</b>", "<b>Hund", "tags"),
        ("<b>Dog</b>", "</b>Hund<b>", "tags"),
        ('<a href="x">Dog</a>', '<a href="y">Hund</a>', "tags"),
        ('<img alt="dog"> 5% off', '<img alt="Hund"> 5 % Rabatt', ""),
        ("See https://a.org/1.", "Siehe https://a.org/2.", "urls"),
    ],
)
def test_what_needs_no_model(source, translation, expected):
    flags = formal_flags(parts_of(source), parts_of(translation), Numbers(("en", "de")))
    assert " ".join(name for name in flags if flags[name]) == expected


def test_terms_and_a_source_that_is_translated_in_two_ways(pair_folder, write, tmp_path, monkeypatch):
    rows = [
        ("The dogs sleep.", "Die Köter schlafen."),
        ("A cat.", "Eine Katze."),
        ("The dogs sleep.", "Die Hunde schlafen."),
    ]
    flags = ["--data", write_aligned(tmp_path / "d", rows), "--glossary", write("g.tsv", "dog\tKöter\n")]
    monkeypatch.setattr("hf_dual.cli.check.chunks", lambda rows, size: ([row] for row in rows))
    found = list(map(json.loads, succeed("check", pair_folder, "--to", "de", *flags).splitlines()))
    assert [one["missing_terms"] for one in found] == [[], [], ["Köter"]] and "terms" in found[2]["flags"]
    assert ["inconsistent" in one["flags"] for one in found] == [True, False, True]


@pytest.mark.browser
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_sorts_and_filters(tmp_path):
    page = CheckPage("data", ("en", "de"), lambda: THRESHOLDS)
    for score, flags in ((0.2, ["tags"]), (0.9, ["loop"]), (0.5, ["loop", "tags"])):
        page.add(Finding([("a", False)], [("b", False)], score, 0.0, flags))
    with (tmp_path / "page.html").open("w", encoding="utf-8") as file:
        page.write(file)
    (tmp_path / "user.html").write_text("""<iframe src="page.html"></iframe><script>onload = () => {
        const page = frames[0].document, select = page.querySelector("select"), seen = [];
        const rows = () => [...page.querySelectorAll("tbody tr:not([hidden])")];
        const look = () => seen.push(rows().map(row => row.cells[0].innerText));
        look(); page.querySelector("button").click(); look();
        select.value = "tags"; select.dispatchEvent(new Event("change")); look();
        document.title = seen.join(" ");
    }</script>""")
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-background-networking",
        "--disable-component-update",
        "--no-first-run",
    ]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    flags += [f"--user-data-dir={tmp_path / 'profile'}", "--allow-file-access-from-files", "--dump-dom"]
    shown = subprocess.run(["chromium", *flags, (tmp_path / "user.html").as_uri()], capture_output=True, timeout=100)
    assert re.findall(rb"<title>(.*?)</title>", shown.stdout) == [b"2,3,1 1,2,3 1,3"]
