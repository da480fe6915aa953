"""A run with a noisy corpus, a relative, a dictionary, documents, and controls by part."""

import json

import pytest
import yaml
from builders import SHORT, fail, same_pairs, succeed, write_aligned

from hf_dual import DualModel, stages
from hf_dual.data.grammar import generate_pairs
from hf_dual.stages import phrases

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("small_models")]

PAIRS = [pair for pair in dict(generate_pairs(1000, seed=7)).items() if pair not in SHORT]
QUICK = ["--lm_steps", 1, "--warm_start_steps", 1, "--max_steps", 2, "--num_beams", 1, "--vocab_size", 600]


@pytest.fixture
def relative(tmp_path, write):
    """Its corpus holds a validation sentence too."""
    rows = [(x, y.replace("u", "o").replace("sch", "š")) for x, y in [*PAIRS[100:400], SHORT[0]]]
    mono = write("mono.de", "\n".join([*(y for _, y in PAIRS[400:700]), *["Das Wombat <b>schläft</b>."] * 3]))
    related = write_aligned(tmp_path / "related", rows, ("en", "gsw"))
    return ["--related", related, "--related_lang", "gsw", "--target_mono", mono, "--output_dir", tmp_path / "out"]


def test_a_relative_and_a_dictionary_join_the_pairs(relative, tmp_path, write):
    validation = write_aligned(tmp_path / "val", SHORT + PAIRS[800:840])
    flags = ["--train", write_aligned(tmp_path / "train", PAIRS[:25]), "--validation", validation, *relative, *QUICK]
    flags += ["--dictionary", write("d.csv", 'en,de\nplatypus (n.),"Schnabeltier, Ente"\n'), "--round_trip", "false"]
    run = stages.start([*map(str, flags)])
    rows = set(run.corpora.train)
    assert len(rows & set(PAIRS[100:400])) > 200 and SHORT[0][0] not in dict(rows)
    assert len(run.corpora.texts[1]) <= 25 + 303  # only real text spells
    del run
    succeed("dsl", *flags)
    model, report = DualModel.from_pretrained(out := tmp_path / "out"), (out / "report.md").read_text("utf-8")
    assert model.config.languages == ("en", "de") and model.xy.lexicon.substituted("platypus") == "Schnabeltier"
    assert model.yx.phrases().translate(["Ente"])[0][0].text.lower() == "platypus"
    assert report.startswith("## In short\n\n- Into German") and "pairs of gsw are used" in report
    assert "Wombat" in report and "Wombat" not in (out / "README.md").read_text("utf-8")
    assert "\tWombat\t3\n" in (out / "_unknown_words.tsv").read_text("utf-8")
    write("d.csv", "en,de\nwombat,Wombat\n")
    assert "--dictionary" in fail("dsl", *flags)


def test_without_any_pairs_the_round_trip_chooses_by_reconstruction(relative, tmp_path):
    assert "--source_lang" in fail("dsl", *relative)
    table = succeed("dsl", *relative, *QUICK, "--source_lang", "en", "--target_lang", "de", "--round_trip_steps", 2)
    state = json.loads(
        next((tmp_path / "out/_checkpoints/round-trip").glob("checkpoint-2/trainer_state.json")).read_text()
    )
    scores = [row["eval_reconstruction_bleu"] for row in state["log_history"] if "eval_bleu" in row]
    assert "no true score" in table and state["best_metric"] == max(scores) and len(scores) == 2
    assert not json.loads((tmp_path / "out/results.json").read_text())["has_true_score"]


def test_mistakes_with_a_relative_are_named(relative, corpus):
    flags = [*corpus[:4], *relative]
    assert "one --related_lang for each" in fail("dsl", *flags, "--related_lang", "nl")
    assert "goes with --related" in fail("dsl", *corpus, "--related_lang", "nl")
    assert "a corpus of nl with en or de" in fail("dsl", *[word if word != "gsw" else "nl" for word in flags])


def test_each_part_gets_a_control_and_the_filter_lists_what_it_drops(tmp_path):
    wrong = [(x, y) for (x, _), (_, y) in zip(PAIRS[400:550], PAIRS[600:750], strict=True)]
    flags = ["--train", write_aligned(tmp_path / "train", PAIRS[:400] + wrong), "--output_dir", out := tmp_path / "out"]
    flags += [*QUICK, "--phrase_table", "false", "--without", "lexicon", "phrases"]
    flags += [
        word
        for role, rows in {"validation": SHORT[:2], "test": SHORT[2:]}.items()
        for word in (f"--{role}", write_aligned(tmp_path / role, rows))
    ]
    assert "has no duality" in fail("dsl", *flags, "--control", "duality")
    assert "any of the parts" in fail("dsl", *flags, "--control", "magic")
    table = succeed("dsl", *flags, "--control", "tying", "filter")
    assert "the control without tying in tie_directions (True against False)." in table
    assert "without filter in the rows that the filter dropped." in table and table.count("the part tying") == 2
    assert not any(
        same_pairs(out / "_checkpoints/dsl/result", out / f"_checkpoints/without-{part}/result")
        for part in ("tying", "filter")
    )
    assert yaml.safe_load((out / "plan.yaml").read_text())["control"] == ["tying", "filter"]
    listed = [json.loads(line) for line in (out / "_mismatches.jsonl").read_text("utf-8").splitlines()]
    assert len(listed) > 120 and {(row["en"], row["de"]) for row in listed[:50]} <= set(wrong)
    kept = stages.start([*map(str, flags), "--without", "filter", "--overwrite_output_dir"])
    assert len(set(wrong) & set(kept.corpora.train)) > 120 and not (out / "_mismatches.jsonl").exists()


def test_two_folders_of_documents_are_a_corpus(tmp_path, write):
    for side, name in enumerate("xy"):
        (tmp_path / name).mkdir()
        write(f"{name}/a.md", " ".join(pair[side] for pair in PAIRS[:60]))
    text = {"train": f"{tmp_path / 'x'}::{tmp_path / 'y'}", "validation": SHORT[:2], "source_mono": tmp_path / "x"}
    run = stages.start(**text, test=SHORT[2:], source_lang="en", target_lang="de", output_dir=tmp_path / "out")
    assert run.corpora.train == PAIRS[:60] and run.corpora.monolingual[0] == [x for x, _ in PAIRS[:60]]


def test_each_table_learns_the_forms_of_the_monolingual_text_from_the_other(tmp_path, monkeypatch):
    """No sentence pair has these two words side by side, so only back-translation can make them one phrase."""
    rows = [row for row in PAIRS[:300] if "großen Hund" not in row[1]]
    text = {"train": rows, "validation": SHORT[:2], "test": SHORT[2:], "output_dir": tmp_path / "out"}
    run = stages.start(**text, target_mono=[("Wir sehen den großen Hund.",)] * 5, vocab_size=600)
    model = stages.initial_pair(run)
    for is_better in (False, True):
        monkeypatch.setattr(phrases, "_is_better", lambda *_, answer=is_better: answer)
        run.made.phrase_tables = []
        options = phrases.phrase_tables(run, model)[0].table.options(("big", "dog"))
        assert (("großen", "Hund") in [target for target, _ in options]) == is_better
