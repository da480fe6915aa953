"""What the releases stored goes on working: their pairs, their checkpoints and the runs that they left unfinished."""

import json
import shutil
import subprocess

import pytest
from builders import ENGLISH, GERMAN, PAIRS, ROOT, SHORT, assert_close_pairs, fail, hf_dual, python, write_aligned
from children import shrink_models

from hf_dual import DualModel
from hf_dual.data.grammar import generate_pairs
from hf_dual.plan.migration import migrated

pytestmark = pytest.mark.slow

# Runs each command to its end, and leaves a copy of its folder as it was at the third step of its last stage.
WITH_THE_RELEASE = """
import json, shutil, sys
sys.meta_path[:] = [finder for finder in sys.meta_path if "Editable" not in repr(finder)]
sys.path.insert(0, "tests")
import children, torch, hf_dual, recipes.dsl, recipes.semi
from transformers import Trainer
assert hf_dual.__version__ < "0.6"
torch.set_num_threads(1)
children.shrink_models()
training_step = Trainer.training_step
def copying(trainer, *args, **kwargs):
    if trainer.args.run_name in ("dsl", "game", "round-trip") and trainer.state.global_step == 3:
        shutil.rmtree(f"{folder}-unfinished", ignore_errors=True)
        shutil.copytree(folder, f"{folder}-unfinished")
    return training_step(trainer, *args, **kwargs)
Trainer.training_step = copying
scores = {}
for folder, (recipe, *flags) in json.loads(sys.argv[1]).items():
    getattr(recipes, recipe).main([*flags, "--output_dir", folder])
    model, rows = hf_dual.DualModel.from_pretrained(folder), json.loads(sys.argv[2])
    table = getattr(model.xy, "phrases", None)
    best = [table().translate(x)[0].score for x, _ in rows] if table else []
    scores[folder] = model.score(rows), best
print(json.dumps(scores))
"""


@pytest.mark.parametrize("release", ["1429def", "5f174d7", "768a894"])
def test_against_the_release_itself(release, pair_folder, published, tmp_path, monkeypatch):
    archive = shutil.which("git") and subprocess.run(["git", "archive", release], cwd=ROOT, capture_output=True).stdout
    if not archive:
        pytest.skip(f"this checkout has no history with release {release} in it")
    (tmp_path / "release.tar").write_bytes(archive)
    shutil.unpack_archive(tmp_path / "release.tar", tmp_path / "release")

    mono = write_aligned(tmp_path / "mono", list(zip(ENGLISH[200:225], GERMAN[300:325], strict=True)))
    mono = f"--source_mono {mono}.en --target_mono {mono}.de"
    few, many = write_aligned(tmp_path / "few", PAIRS[:100]), write_aligned(tmp_path / "many", generate_pairs(1100))
    dsl = f"dsl --train {few} --lm_steps 2 --warm_start_steps 3"
    runs = {
        "game": f"semi --train {few} --init_from {pair_folder} {mono} --method game --max_tokens_per_batch 100 "
        "--dropout 0.1 --sentences_per_round 20 --teacher_decay 0.5",
        "marian": f"{dsl} --gradient_accumulation_steps 2 --lambda_xy 0.02",
    }
    if release == "5f174d7":
        runs = {
            "gru": f"{dsl} --train {many} --arch gru",
            "phrases": f"{dsl} --train {many} --control {mono} --round_trip --round_trip_steps 4",
            "adapters": f"dsl --train {few} --model {published('t5')} --use_peft --lm_steps 1",
        }
    if release == "768a894":
        runs = {
            "few": dsl,
            "agreement": f"{dsl} --attention_agreement 0.1 --hint_share 0",
            "many": f"{dsl} --train {many} {mono} --round_trip_steps 4",
            "update": f"dsl --train {few} --init_from {pair_folder} --lambda_xy 0.01",
        }
    # Releases may round differently, and with its usual ε Adam makes a whole step of a gradient that is only rounding.
    common = f"--validation {write_aligned(tmp_path / 'val', SHORT[:2])} --max_steps 5 --save_steps 2 --num_beams 2 "
    common += "--adam_epsilon 1e-3 --load_best_model_at_end false --eval_strategy no"
    runs = {str(tmp_path / name): f"{flags} {common}".split() for name, flags in runs.items()}
    output = python("-c", WITH_THE_RELEASE, json.dumps(runs), json.dumps(PAIRS[:4]), cwd=tmp_path / "release")

    shrink_models(monkeypatch.setitem)
    renamed = {"--sentences_per_round": "--generation_batch_size", "--teacher_decay": "--ema_decay"}
    for folder, (scores, of_table) in json.loads(output.splitlines()[-1]).items():
        argv = [renamed.get(word, word) for word in runs[folder]]
        model = DualModel.from_pretrained(folder)
        assert model.score(PAIRS[:4]) == [pytest.approx(row, abs=1e-3) for row in scores]
        found = model.xy.phrases().translate(ENGLISH[:4]) if of_table or folder.endswith("many") else []
        assert [best.score for (best,) in found] == pytest.approx(of_table, abs=1e-3)
        assert "max_steps was 5 and is now 6" in fail(*argv, "--max_steps", 6, "--output_dir", f"{folder}-unfinished")
        status, _, notes = hf_dual(*argv, "--output_dir", f"{folder}-unfinished")
        assert status == 0 and "Resuming from" in notes, notes
        if folder.endswith("agreement"):
            assert "goes on without it" in notes and "removed" in fail(*argv, "--output_dir", tmp_path / "new")
        else:
            assert_close_pairs(f"{folder}-unfinished", folder)
        for finished in (folder, f"{folder}-unfinished"):
            assert "finished already" in hf_dual(*argv, "--output_dir", finished)[2]


def test_a_stage_with_a_lambda_or_a_trainer_of_its_own_keeps_the_papers_form():
    stages = {"dsl": {}, "dsl-2": {"lambda_yx": 0.5}, "mine": {"trainer_class": "Huber"}, "half": {"lambda_xy": 0.5}}
    old = {"settings": {"preset": "tiny"}, "stages": stages, "phrase_recipe": "small"}
    paper = {"phrase_share": 0, "lambda_xy": 0.01, "lambda_yx": 0.01, "dropout": None}
    new = migrated(old | {"overwrites": False, "texts": {}, "text_names": {}})
    assert new["implied"] == {"dsl": {}, "dsl-2": paper, "mine": paper, "half": paper}


def test_a_run_of_a_later_release_is_left_alone(corpus, write, tmp_path):
    (tmp_path / "out").mkdir()
    write("out/_run.json", '{"version": 99}')
    assert "a later release" in fail("dsl", *corpus, "--overwrite_output_dir")
