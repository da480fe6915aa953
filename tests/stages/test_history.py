"""A pair records what it has learnt from, and a run that starts from it is planned and judged by that."""

import json
import shutil

import pytest
import yaml
from builders import PAIRS, SHORT, contents, fail, hf_dual, same_pairs, succeed, write_aligned
from children import shrink_models

from hf_dual import DualModel, DualSeq2SeqTrainer, DualTrainingArguments, InputError, stages
from hf_dual.data import fingerprints
from hf_dual.data.fingerprints import Fingerprints
from hf_dual.data.grammar import generate_pairs
from hf_dual.data.holdout import sentence_keys

pytestmark = pytest.mark.slow

ROWS = list({x: (x, y) for x, y in generate_pairs(2400, seed=3)}.values())
OLD, NEW = ROWS[:500], ROWS[500:]
QUICK = {"lm_steps": 1, "warm_start_steps": 1, "max_steps": 2, "num_beams": 1, "eval_strategy": "no"}
FLAGS = [word for name, value in QUICK.items() for word in (f"--{name}", value)]


@pytest.fixture(autouse=True)
def small(monkeypatch):
    shrink_models(monkeypatch.setitem)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """The folder of a default run on 500 pairs, and the text that it trained on and held out."""
    folder = tmp_path_factory.mktemp("first")
    with pytest.MonkeyPatch.context() as patch:
        shrink_models(patch.setitem)
        succeed("dsl", "--train", write_aligned(folder / "old", OLD), *FLAGS, "--output_dir", folder / "pair")
        return folder / "pair", stages.start(train=OLD, output_dir=folder / "again").corpora


def started(pair, rows, folder, **settings):
    return stages.start(init_from=str(pair), train=rows, output_dir=folder, **settings)


def test_the_record_quotes_nothing(first):
    record = (first[0] / "_fingerprints.json").read_bytes()
    assert not [word for word in (b"sleeps", b"Hund", b"garden") if word in record]
    assert all(map(Fingerprints.from_bytes(record).was_trained_on, first[1].train))


@pytest.mark.parametrize("lacks", [(), ("fingerprints",), ("fingerprints", "lexicon")])
def test_its_own_corpus_is_no_update(first, tmp_path, lacks):
    pair = shutil.copytree(first[0], tmp_path / "pair")
    config = json.loads((pair / "config.json").read_text()) | {f"has_{name}": False for name in lacks}
    (pair / "config.json").write_text(json.dumps(config))
    own, other = (started(pair, rows, tmp_path / f"{len(rows)}", validation=SHORT) for rows in (OLD, NEW[:20]))
    assert (own.plan.dual.rehearsal_share, other.plan.dual.rehearsal_share) == (0, 0.5)


def test_the_number_of_new_pairs_does_not_decide_the_method(first, tmp_path):
    fewer, more = (started(first[0], NEW[:size], tmp_path / f"{size}").plan.dual for size in (900, 1200))
    assert (fewer.learning_rate, fewer.muon, fewer.rehearsal_share) == (more.learning_rate, more.muon, 0.5)


@pytest.mark.parametrize("rows", [OLD + NEW[:200], NEW[:200] + OLD, OLD], ids=["old first", "new first", "old alone"])
def test_the_old_held_out_rows_stay_held_out(first, tmp_path, rows):
    before, now = first[1], started(first[0], rows, tmp_path).corpora
    assert set(before.validation) <= set(now.validation) and set(before.test) <= set(now.test)
    assert sentence_keys(now.validation + now.test).isdisjoint(sentence_keys([*before.train, *now.train]))
    assert (len(now.test) > len(before.test)) is (rows != OLD) and not now.notes


def test_rows_that_the_starting_pair_knows_cannot_judge_it(first, tmp_path):
    corpora = started(first[0], first[1].train, tmp_path).corpora
    assert corpora.start_knows_validation and corpora.test is None and "was trained on" in corpora.notes[0]


def test_the_record_of_a_large_corpus_is_a_sample_that_calls_no_old_row_new(monkeypatch):
    monkeypatch.setattr(fingerprints, "_MOST", 200)
    record = Fingerprints.of(OLD, {})
    assert len(record.trained) == 200 and not any(map(record.is_new, OLD)) and any(map(record.is_new, NEW))
    assert record.share_in(OLD + NEW) == 1 and record.share_in(NEW) < 0.1


def test_an_update_keeps_all_that_was_tuned(first, tmp_path):
    pair, names = (
        DualModel.from_pretrained(first[0]),
        ("check_thresholds", "list_weights", "rules_off", "table_weights"),
    )
    pair.config.check_thresholds = {"en-de": {"hallucination": 0.02, "omission": 0.3}}
    pair.config.list_weights, pair.config.rules_off = {"en-de": {"alpha": 0.2}}, {"de-en": ["capitals"]}
    pair.save_pretrained(tmp_path / "start")
    flags = ["--train", write_aligned(tmp_path / "new", NEW[:32]), "--max_steps", 1, "--rehearsal_share", 0]
    succeed(
        "dsl",
        "--init_from",
        tmp_path / "start",
        *flags,
        "--load_best_model_at_end",
        "false",
        "--output_dir",
        tmp_path / "out",
    )
    updated = DualModel.from_pretrained(tmp_path / "out")
    assert all(getattr(updated.config, name) == getattr(pair.config, name) != {} for name in names)
    assert Fingerprints.from_bytes(updated.fingerprints).was_trained_on(first[1].train[0])

    succeed("tune", tmp_path / "out", "--two_term", "--data", write_aligned(tmp_path / "val", SHORT))
    assert DualModel.from_pretrained(tmp_path / "out").config.table_weights == pair.config.table_weights


@pytest.mark.parametrize("method", [[], ["--paper_form"]])
def test_a_plan_holds_all_that_decides_the_weights(corpus, tmp_path, method):
    succeed("dsl", *corpus, *FLAGS, *method)
    succeed("dsl", "--config", tmp_path / "out/plan.yaml", "--output_dir", tmp_path / "again")
    assert same_pairs(tmp_path / "out", tmp_path / "again")
    assert yaml.safe_load((tmp_path / "out/plan.yaml").read_text())["prime_weights"] is not bool(method)


class Huber(DualSeq2SeqTrainer):
    def duality_term(self, gap):
        return gap.abs()


class Watching(DualSeq2SeqTrainer):
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        Watching.share = self.args.vocabulary_share
        return super().compute_loss(model, inputs, return_outputs, num_items_in_batch)


def test_an_unused_term_is_refused_and_a_verdict_names_what_differed(tmp_path):
    run = stages.start(train=PAIRS[:100], validation=SHORT, output_dir=tmp_path, phrase_table=False, **QUICK)
    pair = stages.with_language_models(run, stages.initial_pair(run))
    with pytest.raises(InputError, match=r"Huber\.duality_term would never be called"):
        stages.train_dual(run, pair, "mine", trainer_class=Huber)
    with pytest.raises(InputError, match="never be called"):
        Huber(pair, DualTrainingArguments(str(tmp_path / "own"), max_steps=1), train_dataset=SHORT).train()

    control = stages.train_dual(run, pair, "control", trainer_class=Huber)
    mine = stages.train_dual(run, pair, "mine", trainer_class=Huber, lambda_xy=0.01)
    stages.train_dual(run, pair, "watching", trainer_class=Watching)
    assert Watching.share == 1 > run.plan.dual.vocabulary_share
    stages.finish(run, {"control": control, "mine": mine})
    (said,) = json.loads((tmp_path / "results.json").read_text())["differences"]
    named = {part.partition(" ")[0] for part in said.removeprefix("mine differs from the control in ").split(", ")}
    augmentation = {"phrase_share", "chain_share", "hint_share", "copy_attention"}
    assert named == {"lambda_xy", "tie_directions", "dropout", "vocabulary_share"} | augmentation
    assert said in (tmp_path / "report.md").read_text()


def test_slipped_rows_are_left_out_of_training_and_refused_in_a_test_set(tmp_path):
    xs, ys = zip(*ROWS[:600], strict=True)
    slipped = list(zip(xs, ys[:200] + ys[201:351] + ys[200:201] + ys[351:], strict=True))
    status, out, said = hf_dual("data", write_aligned(tmp_path / "slipped", slipped), "--filter")
    kept = {(row["en"], row["de"]) for row in map(json.loads, out.splitlines())}
    assert status == 0 and "shifted rows are left out" in said
    assert len(kept - set(ROWS)) <= 5 and len(kept) >= 440
    flags = ["--train", write_aligned(tmp_path / "train", ROWS[600:700]), "--output_dir", tmp_path / "out"]
    assert "look shifted" in fail("dsl", *flags, "--test", tmp_path / "slipped")
    assert "rows are shifted" in fail(
        "data", write_aligned(tmp_path / "all", list(zip(xs, ys[1:], strict=False))), "--filter"
    )


def test_a_folder_that_cannot_be_locked_is_refused(corpus, tmp_path, monkeypatch):
    def unsupported(*args, **kwargs):
        raise OSError(37, "No locks available")

    monkeypatch.setattr("hf_dual.stages.state.FileLock.acquire", unsupported)
    assert "Cannot lock" in fail("dsl", *corpus) and not contents(tmp_path / "out")
