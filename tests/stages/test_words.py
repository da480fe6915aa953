"""A run with hints and a phrase table: what it gains, what it ships, and an update of it."""

import json
import re
import shutil
from statistics import fmean
from types import SimpleNamespace

import pytest
from builders import contents, fail, hf_dual, new_pair, succeed, write_aligned
from children import shrink_models
from huggingface_hub import ModelCard
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from hf_dual import DualModel
from hf_dual.data.grammar import generate_pairs
from hf_dual.evaluation.significance import compare
from hf_dual.evaluation.systems import evaluate_model
from hf_dual.models.tokenizer import train_tokenizer
from hf_dual.phrases.lexicon import Lexicon
from hf_dual.reporting.table import format_table
from hf_dual.storage import hub
from hf_dual.text.rules import Rule

pytestmark = pytest.mark.slow

ROWS = generate_pairs(1300)
TRAIN, VALIDATION, TEST = ROWS[:1150], ROWS[1150:1175], ROWS[1175:1200]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("words")
    texts = [
        [f"--{name}", write_aligned(folder / name, rows)]
        for name, rows in (("train", TRAIN), ("validation", VALIDATION), ("test", TEST))
    ]
    steps = ["--lm_steps", 60, "--warm_start_steps", 1, "--max_steps", 120, "--learning_rate", 0.02, "--d_model", 32]
    steps += ["--decay_share", 1]  # which leaves the directions weak
    with pytest.MonkeyPatch.context() as patch:
        shrink_models(patch.setitem)
        flags = [word for text in texts for word in text] + steps + ["--num_beams", 2, "--eval_strategy", "no"]
        succeed("dsl", *flags, "--output_dir", folder / "out")
    return folder / "out"


def bleu_by_row(systems):
    return {row["name"]: fmean(scores["bleu"] for scores in row["scores"].values()) for row in systems}


def evaluated(pair, data):
    return list(bleu_by_row(json.loads(succeed("evaluate", pair, "--data", data, "--json"))["systems"]).values())


def test_the_table_lifts_a_weak_pair_and_translate_writes_what_was_scored(finished, tmp_path):
    rows = bleu_by_row(json.loads((finished / "results.json").read_text())["systems"])
    assert list(rows)[-1].endswith("+ phrase table") and list(rows.values())[-1] > rows["phrases + hints"] + 10
    succeed("evaluate", finished, "--data", finished.parent / "test", "--to", "de", "--save_translations", tmp_path)
    written = succeed("translate", finished, "--to", "de", "--input", finished.parent / "test.en")
    assert written == next(tmp_path.glob("*phrase-table*")).read_text(encoding="utf-8")

    best = json.loads(succeed("translate", finished, "--to", "de", "--n_best", 2, stdin=f"{TEST[0][0]} {TEST[1][0]}"))[
        0
    ]
    assert best["score"] == pytest.approx(sum(value for name, value in best.items() if name.endswith("_term")))
    assert best["translation_text"] == " ".join(written.splitlines()[:2]) and "table_term" in best


def test_plain_beam_search_is_what_a_lone_direction_gives(finished, loops_allowed):
    model, tokenizer = (kind.from_pretrained(finished / "de-en") for kind in (AutoModelForSeq2SeqLM, AutoTokenizer))
    ids = model.generate(**tokenizer(TEST[0][1], return_tensors="pt"), num_beams=2)
    ours = succeed("translate", finished, "--to", "en", "--no_dual", "--engine", "transformers", stdin=TEST[0][1])
    assert ours.strip() == tokenizer.decode(ids[0], skip_special_tokens=True).strip()


@pytest.fixture
def push(tmp_path, monkeypatch):
    """Runs the command, which writes to the folder `hub` in place of the Hub, and gives its messages."""

    def commit(api, repo_id, operations, **options):
        for one in operations:
            (path := tmp_path / "hub" / one.path_in_repo).parent.mkdir(parents=True, exist_ok=True)
            with one.as_file() as file:
                path.write_bytes(file.read())
        return SimpleNamespace(commit_url="")

    monkeypatch.setattr(hub.HfApi, "create_commit", commit)
    monkeypatch.setattr(hub.HfApi, "list_repo_files", lambda *args, **options: [])
    monkeypatch.setattr(hub.Destination, "create", lambda self: self)
    return lambda pair, *flags: hf_dual("push", pair, "tester/pair", *flags)[2]


def test_each_gain_has_a_row_of_its_own(finished, tmp_path):
    pair = DualModel.from_pretrained(finished)
    pair.config.inference_weights, pair.config.rules_off = (
        {"en-de": {"alpha": 0.5, "hints": 1.0}},
        {"en-de": list(Rule)},
    )
    plain, substituted, reranked, whole = evaluate_model("p", pair, TEST, tgt_lang="de")
    assert whole.name == "p + lexicon + dual inference + phrase table" and substituted.name == "p + lexicon"
    assert [row.adds for row in (plain, substituted, reranked)] == [None, "lexicon", "dual inference"]
    expected = pair.xy.generate(pair.xy.substituted([x for x, _ in TEST]), num_beams=2)
    assert substituted.outputs["en-de"].translations == expected and substituted.as_json()["alpha"] == {"en-de": None}
    assert "| beam 2, lexicon " in format_table(compare([plain, substituted], plain))


@pytest.mark.parametrize("how", [["push"], ["push", "--public", "--with_phrases"], ["export"]], ids=" ".join)
def test_a_copy_with_the_table_translates_as_the_pair_does(finished, push, tmp_path, how):
    if how == ["export"]:
        succeed("export", finished, "--ctranslate2", "--with_phrases", "--output_dir", tmp_path / "hub")
    else:
        assert ("its sentences, from any phrase table" in push(finished, *how[1:])) is ("--public" in how)
        own = json.loads((finished / "results.json").read_text())["systems"][-1]["scores"]["en-de"]["bleu"]
        assert ModelCard.load(tmp_path / "hub/README.md").data.eval_results[0].metric_value == round(own, 2)
    flags = ["--to", "de", "--input", finished.parent / "test.en"]
    assert succeed("translate", tmp_path / "hub", *flags) == succeed("translate", finished, *flags)


def test_a_copy_without_the_table_says_so_with_both_scores(finished, push, tmp_path):
    *_, without, whole = bleu_by_row(json.loads((finished / "results.json").read_text())["systems"]).values()
    exported = hf_dual("export", finished, "--ctranslate2", "--output_dir", tmp_path / "export")[2]
    for said in (push(finished, "--public"), exported):
        assert f"has {without:.2f} BLEU and the whole model {whole:.2f}" in said and "--with_phrases" in said
    copy = shutil.copytree(finished, tmp_path / "copy", ignore=shutil.ignore_patterns("_phrases"))
    for folder in (copy, tmp_path / "hub"):
        assert ("phrase table is missing" in hf_dual("translate", folder, "--to", "de", stdin="A dog.")[2]) is (
            folder == copy
        )


def test_no_token_and_no_stored_translation_holds_a_long_number():
    text = ["call Ottilie on 0171 5550123"] * 50
    assert not [token for token in train_tokenizer(text, 600).get_vocab() if re.search(r"\d{4}", token)]
    lexicon = Lexicon({"call": 2}, {"call": {"ruf 5550123": 2, "ruf": 1}})
    assert lexicon.as_json()["translations"] == {"call": {"ruf": 1}}


def test_what_is_public_or_exported_has_no_phrase_and_its_card_has_its_own_scores(finished, push, tmp_path):
    assert "all of its words and names" in push(finished, "--public") and not list(tmp_path.glob("hub/_*"))
    succeed("export", finished, "--output_dir", tmp_path / "plain")
    runs = {
        " ".join(words[n : n + 4]).encode()
        for _, y in TRAIN[:200]
        for words in [y[:-1].split()]
        for n in range(1, len(words) - 3)
    }
    assert any(run in (finished / "_phrases/xy-table.npy").read_bytes() for run in runs)
    assert not [path for path, content in contents(tmp_path).items() if any(run in content for run in runs)]

    shipped = json.loads((tmp_path / "hub/results.json").read_text())["systems"]
    assert evaluated(tmp_path / "hub", finished.parent / "test") == list(bleu_by_row(shipped).values())
    card = (tmp_path / "hub/README.md").read_text()
    assert "phrase table" not in card and f"{shipped[-1]['scores']['en-de']['bleu']:.2f}" in card


def test_a_copy_is_whole_a_damaged_one_is_named_and_another_pair_inherits_nothing(finished, tmp_path):
    DualModel.from_pretrained(finished).save_pretrained(tmp_path)
    for name in ("lexicon.json", "_phrases/yx-table.npy"):
        assert (tmp_path / name).read_bytes() == (finished / name).read_bytes()
    (tmp_path / "_phrases/xy-table.npy").write_text("{")
    assert "damaged: cannot read" in fail("translate", tmp_path, "--to", "de", stdin="The dog.")
    new_pair().save_pretrained(tmp_path)
    assert not (tmp_path / "_phrases").exists() and not (tmp_path / "lexicon.json").exists()


@pytest.mark.parametrize("has_table", [True, False])
def test_an_update_learns_a_new_word_and_keeps_the_old_ones(has_table, finished, tmp_path):
    start = shutil.copytree(
        finished, tmp_path / "start", ignore=None if has_table else shutil.ignore_patterns("_phrases")
    )
    new = [
        (x.replace("dog", "wombat"), y.replace("Hund", "Beutler"))
        for x, y in ROWS[1200:]
        if " dog " in x and "Hund " in y
    ]
    flags = ["--train", write_aligned(tmp_path / "new", new), "--validation", finished.parent / "validation"]
    flags += ["--max_steps", 3, "--load_best_model_at_end", "false", "--eval_strategy", "no"]
    succeed("dsl", "--init_from", start, *flags, "--output_dir", tmp_path / "out")
    assert "rehearsal_share: 0.5" in (tmp_path / "out/plan.yaml").read_text()
    old, updated = (DualModel.from_pretrained(folder) for folder in (start, tmp_path / "out"))
    assert updated.xy.lexicon.substituted("wombat") == "Beutler"
    assert old.xy.lexicon.translations.keys() < updated.xy.lexicon.translations.keys()
    assert updated.config.inference_weights == old.config.inference_weights and bool(updated.xy.phrases) == has_table
    if has_table:
        assert "Beutler" in succeed("translate", tmp_path / "out", "--to", "de", stdin="The wombat sleeps.")
        before, after = (evaluated(pair, finished.parent / "test")[-1] for pair in (start, tmp_path / "out"))
        assert after > before - 3


def test_an_update_of_a_model_without_a_lexicon_keeps_its_table(finished, tmp_path):
    model = DualModel.from_pretrained(finished)
    model.xy.lexicon = model.yx.lexicon = None
    model.save_pretrained(tmp_path / "start")
    flags = ["--train", write_aligned(tmp_path / "new", ROWS[1200:]), "--validation", finished.parent / "validation"]
    flags += ["--max_steps", 1, "--load_best_model_at_end", "false", "--eval_strategy", "no"]
    succeed("dsl", "--init_from", tmp_path / "start", *flags, "--output_dir", tmp_path / "out")
    assert "rehearsal_share: 0.5" in (tmp_path / "out/plan.yaml").read_text()
    assert (tmp_path / "out/_phrases/xy-table.npy").read_bytes() == (finished / "_phrases/xy-table.npy").read_bytes()
