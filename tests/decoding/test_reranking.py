"""Other systems' output: reranking it, tuning for it, scoring it, and cleaning a corpus of it."""

import json
import shutil

import pandas
import pytest
import sacrebleu
from builders import ENGLISH, GERMAN, PAIRS, SHORT, fail, hf_dual, new_trainer, succeed, write_aligned

from hf_dual import DualModel, DualReranker
from hf_dual.decoding.copies import untranslated

pytestmark = pytest.mark.slow

MODULE = """
import datasets
import evaluate

class {name}(evaluate.Metric):
    def _info(self):
        features = datasets.Features(dict.fromkeys(("sources", "predictions", "references"), datasets.Value("string")))
        return evaluate.MetricInfo(description="", citation="", features=features)

    def _compute(self, sources, predictions, references):
        scores = [len(y) / len(x) for x, y in zip(sources, predictions)]
        return {result}
"""
LIKE_COMET = MODULE.format(name="Wordy", result='{"mean_score": sum(scores) / len(scores), "scores": scores}')


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_rerank_gives_one_line_for_each_ragged_or_empty_list(pair_folder, trained, engine):
    lists = [(ENGLISH[0], GERMAN[5::-1]), (ENGLISH[1], []), ("", [""]), (ENGLISH[2], ["Zwei\nZeilen."])]
    text = as_lines({"source": x, "candidates": ys, "id": 1} for x, ys in lists) + "\n"
    command = ["rerank", pair_folder, "--to", "de", "--engine", engine]
    assert succeed(*command, stdin=text).split("\n") == [GERMAN[0], "", "", "Zwei Zeilen.", "", ""]
    first, none, *_ = json_lines(succeed(*command, "--n_best", 4, "--alpha", 0.7, stdin=text))
    (expected,) = DualReranker(trained, "de", 0.7).rerank(ENGLISH[:1], [GERMAN[5::-1]])
    assert none == [] and [one["translation_text"] for one in first] == [one.text for one in expected[:4]]
    assert [one["forward_term"] + one["reverse_term"] for one in first] == pytest.approx(
        [one.score for one in expected[:4]], abs=1e-3
    )
    assert first[0]["beam_rank"] == 6


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{oops", "not JSON"),
        ('["a"]', 'no "source"'),
        ('{"source": "a"}', 'no "candidates"'),
        ('{"source": "a", "candidates": "b"}', "a list of texts"),
        ('{"source": "a", "candidates": [null]}', "a list of texts"),
        ('{"source": "\\ud83d", "candidates": []}', "must be a text"),
    ],
)
def test_a_malformed_list_names_its_line_after_those_before_it(pair_folder, line, cause):
    text = as_lines([{"source": ENGLISH[0], "candidates": GERMAN[:1]}]) + line
    status, out, err = hf_dual("rerank", pair_folder, "--to", "de", stdin=text)
    assert (status, out) == (1, GERMAN[0] + "\n") and "line 2" in err and cause in err


def test_tuning_on_lists_is_for_rerank_alone(pair_folder, trained, tmp_path, write):
    folder = shutil.copytree(pair_folder, tmp_path / "pair")
    records = [
        {"source": x, "candidates": [y[:9], y, y + " " + y][: 2 + n % 2], "reference": y}
        for n, (x, y) in enumerate(PAIRS[:20])
    ]
    lists = write("lists.jsonl", as_lines([*records, {"source": "a", "candidates": [], "reference": "b"}]))
    stored = json.loads(succeed("tune", folder, "--candidates", lists, "--to", "de", "--metrics", "ter", "--two_term"))
    tuned = DualModel.from_pretrained(folder)
    assert tuned.config.list_weights == stored and tuned.config.inference_weights == trained.config.inference_weights
    assert DualReranker(tuned, "de").alpha == stored["en-de"]["alpha"] and DualReranker(tuned, "en").alpha == 0.1
    chosen = succeed("rerank", folder, "--to", "de", "--input", lists).splitlines()
    assert sum(map(str.__eq__, chosen, GERMAN)) >= 18
    assert "go together" in fail("tune", folder, "--candidates", lists)
    bare = write("bare.jsonl", as_lines([{"source": "a", "candidates": ["b"]}]))
    assert 'line 1: it has no "reference"' in fail("tune", folder, "--candidates", bare, "--to", "de")


def test_what_counts_as_an_untranslated_copy(trained):
    wrong = [
        ENGLISH[0],
        "Please restart the computer",
        "Ein Hund \x1f rennt.",
        "THE DOG SLEEPS.",
        "我们今天下午去公园散步。",
    ]
    right = ["Angela Merkel", "Ursula von der Leyen", "user_name:first", "42", "https://example.com/some/long/path", ""]
    assert untranslated(trained.xy, trained.yx, [(x, x) for x in wrong + right]) == [True] * 5 + [False] * 6
    rows = [
        (ENGLISH[0], ENGLISH[0].lower()[:-1]),
        ("Ann Lee, Bo Xi, Cy Wu and Di Ma.", "Ann Lee, Bo Xi, Cy Wu und Di Ma."),
    ]
    assert untranslated(trained.xy, trained.yx, [*rows, *PAIRS]) == [True] + [False] * 401


def test_a_short_copy_is_wrong_where_the_pair_has_a_wording_that_returns(trained, monkeypatch):
    knows = {"Munich": "München", "München": "Munich", "Berlin": "Berlin", "Merkel": "Marke", "Marke": "Brand"}
    monkeypatch.setattr("hf_dual.decoding.copies._greedy", lambda _, texts: [knows[text] for text in texts])
    rows = [(name, name) for name in ("Munich", "Berlin", "Merkel")]
    assert untranslated(trained.xy, trained.yx, rows) == [True, False, False]


def test_a_copy_loses_even_where_it_has_the_best_score(trained):
    source = ENGLISH[0]
    (ranked,) = DualReranker(trained, "de", 1.0, length_bonus=1000).rerank([source], [[source, "Ja."]])
    assert [(one.text, one.is_copy) for one in ranked] == [("Ja.", False), (source, True)]
    assert ranked[1].score > ranked[0].score


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "tsv", "parquet", "nested.jsonl"])
def test_the_cleaner_drops_copies_and_keeps_names_and_other_columns(pair_folder, tmp_path, suffix):
    pairs = [PAIRS[0], (ENGLISH[1], ENGLISH[1]), ("Angela Merkel", "Angela Merkel"), ("42", "42")]
    table = pandas.DataFrame([{"id": n, "en": x, "note": f"a, {n}", "de": y} for n, (x, y) in enumerate(pairs)])
    path = tmp_path / f"data.{suffix}"
    if suffix == "nested.jsonl":
        path.write_text(
            as_lines({"id": n, "translation": {"en": x, "de": y, "note": f"a, {n}"}} for n, (x, y) in enumerate(pairs))
        )
    elif suffix == "jsonl":
        table.to_json(path, orient="records", lines=True)
    elif suffix == "parquet":
        table.to_parquet(path)
    else:
        table.to_csv(path, sep="," if suffix == "csv" else "\t", index=False)
    kind = str if suffix.endswith("sv") else int
    for flags in (["--keep_best", "100%"], ["--max_cross_entropy", "1000"]):
        rows = json_lines(succeed("score", pair_folder, "--data", path, "--no_lm", *flags))
        assert [(row["id"], row["note"], row["en"]) for row in rows] == [
            (kind(n), f"a, {n}", pairs[n][0]) for n in (0, 2, 3)
        ]
    assert [row.get("is_copy") for row in json_lines(succeed("score", pair_folder, "--data", path))] == [
        None,
        True,
        None,
        None,
    ]


def test_evaluate_sets_other_systems_beside_the_pair_with_any_metrics(pair_folder, write, tmp_path):
    data = write_aligned(tmp_path / "data", PAIRS[:30])
    lines = [y.rsplit(" ", 1)[0] for y in GERMAN[:30]]
    other, module = write("vendor.txt", "\r\n".join(lines).encode("utf-8-sig")), write("wordy.py", LIKE_COMET)
    command = ["evaluate", pair_folder, "--data", data, "--to", "de", "--system", other]
    metrics = ["--metrics", "chrf++,TER", module]
    *_, dual, given = json.loads(succeed(*command, *metrics, "--json", "--save_translations", tmp_path / "saved"))[
        "systems"
    ]
    (scores,), (uncertainty,) = given["scores"].values(), given["uncertainty"].values()
    assert scores["bleu"] == pytest.approx(sacrebleu.corpus_bleu(lines, [GERMAN[:30]]).score)
    assert scores["chrf++"] == pytest.approx(sacrebleu.corpus_chrf(lines, [GERMAN[:30]], word_order=2).score)
    assert scores["ter"] == pytest.approx(sacrebleu.corpus_ter(lines, [GERMAN[:30]]).score)
    assert scores["wordy"] == pytest.approx(sum(len(y) / len(x) for x, y in zip(ENGLISH, lines, strict=False)) / 30)
    assert uncertainty["wordy_ci"] > 0 and all(0 < uncertainty[f"{name}_p"] <= 1 for name in ("ter", "wordy", "bleu"))
    _, reranked, vendor = sorted((tmp_path / "saved").iterdir())
    assert vendor.name == "3-vendor.txt.en-de.txt" and vendor.read_text().splitlines() == lines
    assert sacrebleu.corpus_bleu(reranked.read_text().splitlines(), [GERMAN[:30]]).score == pytest.approx(
        dual["scores"]["en-de"]["bleu"]
    )
    table = succeed(*command, *metrics)
    assert "| chrF++ en-de | TER en-de | wordy en-de |" in table and "given" in table and "de-en" not in table
    assert "has 1 lines, but" in fail(*command, write("short.txt", "Ja.\n"))
    assert "needs --to" in fail("evaluate", pair_folder, "--data", data, "--system", other)
    assert "none of bleu, chrf, chrf++, ter" in fail(*command, "--metrics", "blue")


def test_a_module_decides_tuning_either_way_up(pair_folder, data, write, tmp_path):
    module = write("ratio.py", MODULE.format(name="Ratio", result='{"ratio": sum(scores) / len(scores)}'))
    lengths, few = [], write_aligned(tmp_path / "few", PAIRS[:10])
    for name in (f"{module}:lower", module):
        folder = shutil.copytree(pair_folder, tmp_path / f"pair{len(lengths)}")
        succeed("tune", folder, "--data", few, "--metrics", name)
        lengths.append(len(succeed("translate", folder, "--to", "de", "--input", f"{few}.en")))
    assert lengths[0] < lengths[1]


def test_metrics_choose_checkpoints(trained, corpus, pair_folder, tmp_path):
    trainer = new_trainer(trained, tmp_path, metrics=["ter"], metric_for_best_model="ter")
    metrics, output = trainer.evaluate(SHORT), trained.xy.generate([x for x, _ in SHORT])
    assert metrics["eval_ter_xy"] == pytest.approx(sacrebleu.corpus_ter(output, [[y for _, y in SHORT]]).score)
    assert metrics["eval_ter"] == (metrics["eval_ter_xy"] + metrics["eval_ter_yx"]) / 2
    flags = [
        "--init_from",
        pair_folder,
        "--max_steps",
        4,
        "--eval_steps",
        1,
        "--learning_rate",
        0.02,
        "--warmup_steps",
        0,
    ]
    assert "TER en-de" in succeed("dsl", *corpus, *flags, "--metrics", "ter", "--num_beams", 2)
