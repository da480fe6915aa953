from bs4 import BeautifulSoup
from builders import ENGLISH, GERMAN, succeed

from hf_dual.check.checker import Finding
from hf_dual.check.reasons import reasons, severity

BARS = {"hallucination": 0.005, "omission": 0.25}


def test_each_score_counts_against_its_own_threshold():
    made_up, short, fine, nearly = (
        Finding([], [], *scores, flags)
        for *scores, flags in ((0.015, 0, ["hallucination"]), (0, 0.3, ["omission"]), (0, 0.1, []), (0.004, 0, []))
    )
    assert sorted([fine, short, nearly, made_up], key=lambda own: severity(own, BARS)) == [fine, nearly, short, made_up]
    assert "score 0.015, where this model's threshold is 0.005" in reasons(made_up, BARS)["hallucination"]


def test_the_page_names_the_line_and_marks_the_wrong_number(pair_folder, write, tmp_path):
    rows = f"en\tde\n\n{ENGLISH[0]}\t{GERMAN[0]}\n\nThe 12 dogs see 3 cats.\tDie 21 Hunde sehen 3 Katzen.\n"
    succeed("check", pair_folder, "--to", "de", "--data", write("a.tsv", rows), "--html", tmp_path / "a.html")
    page = BeautifulSoup((tmp_path / "a.html").read_text("utf-8"), "html.parser")
    worst, other = page.select("tbody tr")
    assert (worst.td.text, other.td.text) == ("5", "3") and "the numbers differ (12 against 21)" in worst.text
    assert [mark.text for mark in worst.select("mark") if mark.text.isdigit()] == ["12", "21"]
