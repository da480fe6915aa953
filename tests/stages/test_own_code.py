"""A run notices when the code that a stage has run is edited."""

import runpy
from functools import partial
from importlib.util import find_spec

import pytest
from builders import PAIRS, SHORT, fail

from hf_dual import DualSeq2SeqTrainer, DualTrainingArguments, InputError, stages
from hf_dual.stages.digests import code_digest

pytestmark = pytest.mark.slow

SOURCE = """
import torch
from hf_dual import DualSeq2SeqTrainer, stages
DELTA, SETTINGS, seen = 5.0, {"scale": 2}, []
def penalty(gap, power=2):
    return gap.abs() ** power * DELTA
class Base(DualSeq2SeqTrainer):
    factor = 3
class Mine(Base):
    @torch.enable_grad()
    def duality_term(self, gap):
        seen.append(1)
        return penalty(gap) * self.factor * SETTINGS["scale"] + 7
"""
RECIPE = """
@stages.command
def main(argv):
    run = stages.start(argv)
    stages.finish(run, {"mine": stages.train_dual(run, stages.initial_pair(run), "mine", trainer_class=Mine)})
"""


def defined(source):
    exec(source, names := {"__name__": "notebook"})
    return names


@pytest.mark.parametrize(("old", "new"), [("+ 7", "- 7"), ("5.0", "6.0"), ("=2", "=1"), ("= 3", "= 4"), (": 2", ": 1")])
def test_an_edit_of_the_class_or_of_what_it_names_changes_its_digest(old, new):
    assert code_digest(defined(SOURCE)["Mine"]) != code_digest(defined(SOURCE.replace(old, new))["Mine"])


def test_an_edit_in_a_file_counts_and_its_layout_does_not(write):
    def digest(name, source):
        return code_digest(runpy.run_path(str(write(name, source)))["Mine"])

    assert (
        digest("a.py", SOURCE)
        == digest("b.py", SOURCE.replace("+ 7", "+ (7)"))
        != digest("c.py", SOURCE + "Mine.a = 1")
    )
    assert digest("a.py", SOURCE) != digest("d.py", SOURCE.replace("+ 7", "- 7"))


def test_comments_and_state_do_not_and_the_keywords_of_a_partial_do():
    first, second = defined(SOURCE), defined(SOURCE.replace("class Mine", "# A remark.\n\nclass Mine"))
    first["seen"].append(1)
    assert code_digest(first["Mine"]) == code_digest(second["Mine"])
    digests = {code_digest(partial(DualSeq2SeqTrainer, delta=delta)) for delta in (1, 2, 2)}
    assert len(digests) == 2


def test_a_stage_with_an_edited_class_is_not_taken_for_finished(pair_folder, tmp_path):
    def train(source):
        settings = {"train": PAIRS[:8], "validation": SHORT, "max_steps": 1, "eval_strategy": "no", "lambda_xy": 0.01}
        run = stages.start(init_from=pair_folder, output_dir=tmp_path, **settings)
        stages.train_dual(run, stages.initial_pair(run), "mine", trainer_class=(names := defined(source))["Mine"])
        return names["seen"]

    assert train(SOURCE) and not train(SOURCE)
    with pytest.raises(InputError, match="has been edited"):
        train(SOURCE.replace("+ 7", "- 7"))


def test_nor_is_the_finished_run_of_an_edited_recipe(corpus, pair_folder, capsys):
    flags = [*map(str, corpus), "--init_from", str(pair_folder), "--max_steps", "1", "--num_beams", "1", "--paper_form"]
    defined(SOURCE + RECIPE)["main"](flags)
    with pytest.raises(SystemExit, match="1"):
        defined(SOURCE.replace("+ 7", "- 7") + RECIPE)["main"](flags)
    assert "has been edited" in capsys.readouterr().err


@pytest.mark.parametrize(
    "flag",
    [
        *("--dataloader_num_workers 2", "--dataloader_pin_memory", "--dataloader_drop_last", "--predict_with_generate"),
        *("--eval_accumulation_steps 2", "--sortish_sampler", "--prediction_loss_only", "--bf16_full_eval"),
        *("--generation_config other", "--hub_strategy end", "--do_train false", "--use_liger_kernel"),
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(flag, corpus):
    assert f"Leave out {flag.split()[0]}. It would have no effect" in fail("dsl", *corpus, *flag.split())


def test_in_python_only_a_wish_that_is_not_met_is_refused():
    DualTrainingArguments(predict_with_generate=True, remove_unused_columns=False, dataloader_pin_memory=False)
    for name in ("dataloader_num_workers", "dataloader_drop_last", "eval_accumulation_steps"):
        with pytest.raises(InputError, match=f"{name} would have no effect"):
            DualTrainingArguments(**{name: 1})


@pytest.mark.skipif(find_spec("mlflow") is not None, reason="mlflow is installed")
@pytest.mark.parametrize("reporter", ["mlflow", "nowhere"])
def test_a_missing_reporter_is_named(reporter, corpus):
    assert f"--report_to {reporter}" in fail("dsl", *corpus, "--report_to", reporter)
