"""Significance, the verdict of a run with a control, and the report."""

import html
import io
import json
import re
from dataclasses import replace
from types import SimpleNamespace

import pytest
from builders import ENGLISH, GERMAN, PAIRS, fail, hf_dual, python, succeed, write_aligned
from markdown_it import MarkdownIt
from matplotlib.image import imread

from hf_dual import DualModel
from hf_dual.decoding.ranker import Ranker
from hf_dual.evaluation import significance
from hf_dual.evaluation.metrics import BLEU
from hf_dual.evaluation.systems import Output, System
from hf_dual.evaluation.tuning import tune
from hf_dual.reporting import figures, report

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("whole_report")]


def system(name, spoilt, sentences=100, weights=None):
    """Its translations are the references, less the last two words of the `spoilt` ones."""
    references = GERMAN[:sentences]
    texts = [text.rsplit(" ", 2)[0] if number in spoilt else text for number, text in enumerate(references)]
    output = Output("de", ENGLISH[:sentences], references, texts)
    return System(name, {"en-de": output}, {"en-de": Ranker.from_stored(weights or {})}, 5)


def test_intervals_and_p_values_are_those_of_the_sacrebleu_command(tmp_path):
    systems = [system("a", range(40)), system("b", range(20, 55)), system("c", range(10))]
    for name, lines in [("ref", GERMAN[:100]), *((s.name, s.outputs["en-de"].translations) for s in systems)]:
        (tmp_path / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    options = ["-m", "bleu", "chrf", "--paired-bs", "-f", "text", "-w", "4", "-l", "en-de"]
    table = python("-m", "sacrebleu", "ref", "-i", "b", "a", "c", *options, cwd=tmp_path, encoding="utf-8")
    a, b, c = (
        SimpleNamespace(**one["uncertainty"]["en-de"])
        for one in significance.compare(systems, systems[1]).as_json()["systems"]
    )
    intervals = [value for row in (b, a, c) for value in (row.bleu_ci, row.chrf_ci)]
    assert intervals == pytest.approx([float(value) for value in re.findall(r"± ([\d.]+)\)", table)], abs=1e-3)
    p_values = [float(value) for value in re.findall(r"\(p = ([\d.]+)\)", table)]
    assert [a.bleu_p, a.chrf_p, c.bleu_p, c.chrf_p] == pytest.approx(p_values, abs=1e-4)
    assert b.bleu_p is None and c.bleu_p < 0.05 < a.bleu_p


def test_equal_outputs_do_not_differ_significantly():
    systems = [system("a", range(40)), system("b", range(40))]
    figures = significance.compare(systems, systems[0]).figures[1]["en-de"]
    assert (figures["bleu"].p, figures["chrf"].p) == (1, 1)


def test_the_verdict_gives_each_step_its_own_change_and_test():
    control, dsl, dual = (
        system("control", range(40)),
        system("DSL", range(41)),
        system("", range(9), weights={"alpha": 1}),
    )
    bleu = [BLEU.score(one.outputs["en-de"]) for one in (control, dsl, dual)]
    (sentence,) = significance.verdicts(control, [dsl, replace(dual, adds="dual inference")])
    assert re.fullmatch(
        rf"en-de: DSL lost {bleu[0] - bleu[1]:.2f} BLEU against the control \(not significant, p = 0\.\d+\), "
        rf"and dual inference added {bleu[2] - bleu[1]:.2f} BLEU on top of that \(significant, p = 0\.001\)\.",
        sentence,
    )
    (sentence,) = significance.verdicts(system("control", range(3), 3), [system("DSL", (), 3)])
    assert "too few sentences" in sentence and sentence.endswith("dual inference was left off.")


def test_evaluate_gives_each_alpha_a_row_and_tests_all_against_the_first(pair_folder, tmp_path):
    data = write_aligned(tmp_path / "data", PAIRS[:30])
    several = json.loads(succeed("evaluate", pair_folder, "--data", data, "--alpha", 0, "--alpha", 0.7, "--json"))
    plain, *rows = several["systems"]
    assert several["baseline"] == plain["name"] and plain["uncertainty"]["en-de"]["bleu_p"] is None
    for alpha, row in zip((0, 0.7), rows, strict=True):
        _, alone = json.loads(succeed("evaluate", pair_folder, "--data", data, "--alpha", alpha, "--json"))["systems"]
        assert row == alone | {"name": f"{alone['name']}, α {alpha}"}
    figure = rows[0]["uncertainty"]["de-en"]
    table = succeed("evaluate", pair_folder, "--data", data, "--alpha", 0)
    assert f"± {figure['bleu_ci']:.2f}, p {figure['bleu_p']:.3f}" in table


@pytest.mark.parametrize("lines", [1, 4])
def test_a_few_lines_get_no_p_value(pair_folder, tmp_path, lines):
    command = ["evaluate", pair_folder, "--data", write_aligned(tmp_path / "few", PAIRS[:lines])]
    assert not re.search(r"p \d|±", succeed(*command))
    assert json.loads(succeed(*command, "--json"))["systems"][1]["uncertainty"]["en-de"]["bleu_p"] is None


def test_a_mistyped_metric_fetches_no_code(pair_folder, data, monkeypatch):
    asked = []
    monkeypatch.setattr("evaluate.load", lambda name, **options: asked.append(name) or 1 / 0)
    assert "write evaluate:blue" in fail("evaluate", pair_folder, "--data", data, "--metrics", "blue") and not asked
    fail("evaluate", pair_folder, "--data", data, "--metrics", "evaluate:comet")
    assert asked == ["comet"]


def test_the_curve_against_alpha_is_what_evaluate_scores(trained, pair_folder, data):
    curve = tune(trained, PAIRS[:20])["de-en"]
    plain, dual = json.loads(succeed("evaluate", pair_folder, "--data", data, "--alpha", 0.2, "--json"))["systems"]
    drawn = curve["plain"], curve["two_terms"][curve["alphas"].index(0.2)]
    assert drawn == pytest.approx([row["scores"]["de-en"]["bleu"] for row in (plain, dual)])


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script> &amp; </td></table>",
        "a | b `c` *d* __e__ ![f](http://localhost/g.png) $$h$$ \\(i\\)",
        "one\n\n# two\r\n\r\n    three",
    ],
)
def test_a_users_sentence_stays_text(text):
    before, after = system("a", (), 1), system("b", (0,), 1)
    before.outputs["en-de"].sources[0] = text
    page = MarkdownIt("commonmark").enable("table").render(report._changes(before, after, "en-de", 5))
    assert set(re.findall(r"</?(\w+)", page)) == {"p", "table", "tr", "th", "td"} and "$" not in page
    assert html.unescape(re.findall("<td>(.*?)</td>", page)[0]) == " ".join(text.split())
    assert report._changes(before, after, "en-de", 0) == "en-de: 1 of 1 translations."


def test_pictures_take_any_name_and_leave_out_what_is_missing():
    assert figures.gap_distributions({r"$\nonsense{$": [1.0], "no LMs": []}).startswith(b"\x89PNG")
    assert figures.gap_distributions({"a": []}) is figures.learning_curves({"a": (0, [{"step": 1}])}) is None


def test_a_run_with_a_control_ends_with_its_verdicts_and_leaves_a_report(pair_folder, tmp_path):
    train, test = write_aligned(tmp_path / "train", PAIRS[:60]), write_aligned(tmp_path / "test", PAIRS[300:332])
    out, flags = tmp_path / "out", ["--train", train, "--validation", test, "--test", test, "--control", "--paper_form"]
    flags += ["--load_best_model_at_end", "false"]
    status, printed, notes = hf_dual("dsl", *flags, "--init_from", pair_folder, "--max_steps", 4, "--output_dir", out)
    assert status == 0, notes
    results = json.loads((out / "results.json").read_text())
    bleu = {row["name"]: row["scores"]["de-en"]["bleu"] for row in results["systems"]}
    last = [line for line in printed.splitlines() if line][-2:]
    assert last == results["verdicts"] and [line[:10] for line in last] == ["en-de: DSL", "de-en: DSL"]
    assert f"{abs(bleu['DSL'] - bleu['control']):.2f} BLEU against the control" in last[1]
    assert results["baseline"] == "control"

    text = (out / "report.md").read_text(encoding="utf-8")
    assert printed.strip() in text and printed.strip() in (out / "README.md").read_text(encoding="utf-8")
    DualModel.from_pretrained(out).save_pretrained(tmp_path / "copy")
    pictures = re.findall(r"!\[.*\]\((.*)\)", text)
    assert len(pictures) == 3
    for path in pictures:
        assert imread(io.BytesIO((tmp_path / "copy" / path).read_bytes()))[..., :3].std() > 0.05

    # A run that was stopped before its table draws the same curves from its finished stages.
    drawn = [(out / path).read_bytes() for path in pictures]
    (out / "config.json").unlink()
    succeed("dsl", *flags, "--init_from", pair_folder, "--max_steps", 4, "--output_dir", out)
    assert [(out / path).read_bytes() for path in pictures] == drawn
