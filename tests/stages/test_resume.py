import json
import os
import pathlib
import resource
import shutil
import signal
from itertools import count, islice

import pytest
from builders import (
    PAIRS,
    SHORT,
    fail,
    hf_dual,
    new_pair,
    new_trainer,
    same_pairs,
    same_weights,
    succeed,
    write_aligned,
)
from children import command, in_children, signal_at, succeed_in_children
from hypothesis import given, strategies

from hf_dual import DualModel, DualSeq2SeqTrainer, stages
from hf_dual.data import batching

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("small_models")]

# A pass over the corpus takes about four steps, so every stage wraps around.
STEPS = ["--lm_steps", 7, "--warm_start_steps", 7, "--max_steps", 7, "--save_steps", 3, "--eval_steps", 4]
FLAGS = [*STEPS, "--control", "--num_beams", 2, "--vocab_size", 600, "--max_tokens_per_batch", 120, "--use_cpu"]


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")
    train, validation = write_aligned(folder / "train", PAIRS[:40]), write_aligned(folder / "val", SHORT[:2])
    return ["dsl", "--train", train, "--validation", validation, *FLAGS]


@pytest.fixture(scope="module")
def unbroken(recipe, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    succeed_in_children(command, *recipe, "--output_dir", folder)
    return folder


@pytest.mark.parametrize("streaming", [[], ["--streaming"]], ids=["in memory", "streamed"])
def test_a_run_killed_in_every_stage_and_in_saves_ends_as_an_unbroken_one(streaming, recipe, unbroken, tmp_path):
    out, argv = tmp_path / "out", [*recipe, *streaming, "--output_dir", tmp_path / "out"]
    if streaming:
        unbroken = tmp_path / "unbroken"
        succeed_in_children(command, *argv, "--output_dir", unbroken)
    places = ["lm-en 5", "saving lm-de 6", "warm_start 6", "ending warm_start 7", "control 5", "saving dsl 6"]
    for place in [*places, "tuning", "scoring", "moving the pair"]:
        codes, (notes,) = in_children(signal_at, place, signal.SIGKILL, *argv)
        assert codes == [-signal.SIGKILL], (place, notes)
        assert not (out / "config.json").exists()
        for checkpoint in out.glob("_checkpoints/[wcd]*/checkpoint-*"):
            assert (checkpoint / "trainer_state.json").exists() and (checkpoint / "optimizer.pt").exists()
        if place == "tuning":
            assert (
                "control has finished already" in notes
                and f"Resuming from {out}/_checkpoints/dsl/checkpoint-4" in notes
            )
    assert succeed(*argv).splitlines()[0].startswith("| ")
    for name in (".", "_stages/warm_start", "_stages/control", "_checkpoints/dsl/checkpoint-7"):
        assert same_pairs(out / name, unbroken / name)
    assert (out / "results.json").read_text() == (unbroken / "results.json").read_text()
    assert not [*out.rglob("_saving*"), *out.rglob("_partial*")]


def test_sigterm_and_ctrl_c_save_first(recipe, unbroken, tmp_path):
    argv = [*recipe, "--output_dir", tmp_path]
    for place, number, saved in [
        ("lm-de 1", signal.SIGTERM, "lm-de/checkpoint-2"),
        ("warm_start 0", signal.SIGINT, "warm_start/checkpoint-1"),
        ("evaluating dsl 4", signal.SIGTERM, "dsl/checkpoint-4"),
    ]:
        codes, (notes,) = in_children(signal_at, place, number, *argv)
        assert codes == [128 + number] and f"{tmp_path}/_checkpoints/{saved}" in notes and "Traceback" not in notes
    assert "step 4 of 7: eval_" not in notes.rpartition("Training ")[2]  # it did not wait for the evaluation
    _, _, notes = hf_dual(*argv)
    assert "step 4 of 7: eval_" in notes
    for name in (".", "_checkpoints/dsl/checkpoint-7"):
        assert same_pairs(tmp_path / name, unbroken / name)


def test_two_processes_both_stop_at_a_signal_to_one_and_resume_exactly(recipe, tmp_path):
    argv = [*recipe, "--streaming", "--output_dir"]
    succeed_in_children(command, *argv, tmp_path / "unbroken", count=2)
    codes, (notes, _) = in_children(signal_at, "warm_start 4", signal.SIGTERM, *argv, tmp_path / "out", count=2)
    assert codes == [143, 143] and "warm_start/checkpoint-5" in notes
    codes, _ = in_children(signal_at, "dsl 5", signal.SIGKILL, *argv, tmp_path / "out", count=2)
    assert codes[0] != 0 and codes[1] == -signal.SIGKILL
    assert "batches_per_update was 2 and is now 1" in fail(*argv, tmp_path / "out")
    succeed_in_children(command, *argv, tmp_path / "out", count=2)
    for name in (".", "_checkpoints/dsl/checkpoint-7"):
        assert same_pairs(tmp_path / "out" / name, tmp_path / "unbroken" / name)


def with_a_full_disk(limit, *argv):
    """From the second checkpoint of the dual stage on, no file can grow beyond `limit` bytes."""
    training_step = DualSeq2SeqTrainer.training_step

    def watched(trainer, *args, **kwargs):
        if trainer.args.output_dir.endswith("dsl") and trainer.state.global_step == 3:
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        return training_step(trainer, *args, **kwargs)

    DualSeq2SeqTrainer.training_step = watched
    command(*argv)


def test_a_full_disk_leaves_the_previous_checkpoint_whole(recipe, unbroken, tmp_path):
    argv = [*recipe, "--output_dir", tmp_path, "--save_total_limit", 1]
    for limit in (40_000, 150_000):  # too little for the weights; enough for them, but not for the optimiser
        codes, (notes,) = in_children(with_a_full_disk, limit, *argv)
        assert codes == [1] and "error: Cannot write" in notes and "Traceback" not in notes
        assert sorted(os.listdir(tmp_path / "_checkpoints/dsl")) == ["checkpoint-0", "checkpoint-3"]
    succeed(*argv)
    assert same_pairs(tmp_path, unbroken)


def test_a_finished_run_is_shown_again_and_a_conflict_names_its_setting(recipe, unbroken, tmp_path):
    out = shutil.copytree(unbroken, tmp_path / "out")
    shutil.rmtree(out / "_checkpoints")
    moved = write_aligned(tmp_path / "moved", PAIRS[:40])
    argv = ["dsl", "--train", moved, *recipe[3:], "--output_dir", out]
    written = (out / "config.json").stat().st_mtime_ns
    status, table, notes = hf_dual(*argv, "--seed", 42, "--logging_steps", 1)
    assert status == 0 and "| phrases + hints" in table and "finished already" in notes
    assert "hint_share was not set and is now 0.5" in fail(*argv, "--hint_share", 0.5)
    assert "learning_rate was not set and is now 0.1" in fail(*argv, "--learning_rate", 0.1)
    assert "--max_words was 50 and is now 9" in fail(*argv, "--max_words", 9)
    assert "--test was not given" in fail(*argv, "--test", moved)
    write_aligned(moved, [*PAIRS[:39], PAIRS[50]])
    assert "other text: --train" in fail(*argv)
    assert (out / "config.json").stat().st_mtime_ns == written


def test_overwriting_starts_afresh_once_and_keeps_the_old_pair_until_the_end(recipe, unbroken, tmp_path):
    out = shutil.copytree(unbroken, tmp_path / "out")
    argv = [*recipe, "--output_dir", out, "--seed", 1, "--overwrite_output_dir"]
    _, (notes,) = in_children(signal_at, "dsl 5", signal.SIGKILL, *argv)
    assert "finished already" not in notes and same_pairs(out, unbroken)
    status, _, notes = hf_dual(*argv)
    assert status == 0 and "Resuming from" in notes and not same_pairs(out, unbroken)


def test_overwriting_an_unfinished_overwrite_starts_afresh_if_the_text_has_changed(corpus, tmp_path):
    argv = [*map(str, corpus), "--overwrite_output_dir"]
    assert [stages.start(argv).state.continues for _ in range(2)] == [False, True]
    write_aligned(tmp_path / "train", PAIRS[:50])
    assert not stages.start(argv).state.continues


def test_two_runs_cannot_share_a_folder(recipe, tmp_path):
    run = stages.start([*map(str, recipe[1:]), "--output_dir", str(tmp_path)])
    codes, (notes,) = in_children(command, *recipe, "--output_dir", run.output_dir)
    assert codes == [1] and "Another run is using" in notes


def test_a_recipe_may_use_one_name_for_two_stages_but_not_change_a_stage(corpus, pair_folder):
    def sweep(*lambdas):
        run = stages.start([*map(str, corpus), "--init_from", str(pair_folder), "--max_steps", "2"])
        return [stages.train_dual(run, stages.initial_pair(run), "sweep", lambda_xy=value) for value in lambdas]

    first, second = sweep(0.0, 0.1)
    assert not same_weights(first, second) and same_weights(sweep(0.0, 0.1)[1], second)
    with pytest.raises(ValueError, match=r"lambda_xy was 0.1 and is now 0.2"):
        sweep(0.0, 0.2)


def test_the_best_validated_weights_are_kept(corpus, pair_folder, tmp_path, monkeypatch):
    predict = DualSeq2SeqTrainer.predict

    def best_at_step_two(trainer, *args, **kwargs):
        output = predict(trainer, *args, **kwargs)
        output.metrics["eval_bleu"] = -abs(trainer.state.global_step - 2.0)
        return output

    monkeypatch.setattr(DualSeq2SeqTrainer, "predict", best_at_step_two)
    succeed("dsl", *corpus, "--init_from", pair_folder, "--max_steps", 5, "--eval_steps", 1, "--save_steps", 3)
    checkpoints = tmp_path / "out/_checkpoints/dsl"
    assert same_pairs(tmp_path / "out", checkpoints / "checkpoint-2")
    assert not same_pairs(tmp_path / "out", checkpoints / "checkpoint-5")


def test_a_checkpoint_without_the_loaders_state_resumes_exactly_too(tmp_path):
    options = {"max_steps": 9, "save_strategy": "steps", "save_steps": 7, "max_tokens_per_batch": 100}
    unbroken, resumed = (new_trainer(new_pair(), tmp_path / name, PAIRS[:30], **options) for name in "ab")
    unbroken.train()
    (tmp_path / "a/checkpoint-7/resume_state.json").unlink()
    resumed.train(resume_from_checkpoint=str(tmp_path / "a/checkpoint-7"))
    assert same_weights(resumed.model, unbroken.model)


@given(strategies.integers(0, 60), strategies.integers(1, 70))
def test_resuming_tokenises_one_pool_wherever_it_is(position, size):
    def batcher(calls):
        def encode(rows):
            next(calls)
            return [([row] * (1 + row % 5),) for row in rows]

        return batching.Batcher(list(range(size)), encode, lambda example: [len(example[0])], 10)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batching, "POOL_SIZE", 8)
        first, second = batcher(count()), batcher(calls := count())
        stream = iter(first)
        list(islice(stream, position))
        second.batches_in_pools = json.loads(json.dumps(first.batches_in_pools))
        resumed = second.after(position)
        assert next(resumed) == next(stream) and next(calls) == 1
        assert list(islice(resumed, 30)) == list(islice(stream, 30))


def killed_while_replacing(folder, renames):
    counter = count()

    def dying(original):
        return lambda *args: os.kill(os.getpid(), signal.SIGKILL) if next(counter) == renames else original(*args)

    pair = new_pair(seed=1)
    pathlib.Path.rename, pathlib.Path.replace = dying(pathlib.Path.rename), dying(pathlib.Path.replace)
    pair.save_pretrained(folder)


@pytest.mark.parametrize("renames", [0, 1, 2, 6, 9, 12])
def test_a_pair_killed_while_it_is_replaced_opens_as_the_old_or_the_new_one(renames, tmp_path):
    new_pair(seed=0).save_pretrained(tmp_path)
    assert in_children(killed_while_replacing, tmp_path, renames)[0] == [-signal.SIGKILL]
    loaded, expected = DualModel.from_pretrained(tmp_path), new_pair(seed=int(renames > 0))
    assert all(map(same_weights, loaded.scorers, expected.scorers))
