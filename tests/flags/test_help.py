"""Nothing slow is imported before it is needed, and yet `import hf_dual` registers all that it promises."""

import re
from dataclasses import fields

import pytest
from builders import ENGLISH, ROOT, fail, new_pair, python, succeed
from transformers import Seq2SeqTrainingArguments

from hf_dual import DualSemiArguments
from hf_dual.plan.flags import GROUPS

pytestmark = pytest.mark.slow


def test_help_and_a_wrong_flag_do_without_torch():
    code = """
import contextlib, sys
from hf_dual.cli import main
sys.stdout.reconfigure(encoding="cp1252")
mistakes = ["translate", "pair", "--too", "de"],
for words in (["--help"], ["--version"], ["check", "--help"], ["semi", "-h"], *mistakes):
    with contextlib.suppress(SystemExit):
        main(words)
print(sorted({"torch", "transformers", "numpy"} & set(sys.modules)))
"""
    output = python("-c", code)
    assert "--html FILE" in output and "--real_share X" in output and output.endswith("[]\n")


@pytest.mark.parametrize(
    "imports", ["import hf_dual; from transformers import *", "from transformers import *; import hf_dual"]
)
def test_the_pipeline_and_the_gru_are_registered_in_either_order(imports, tmp_path):
    new_pair("gru").save_pretrained(tmp_path)
    code = f"""{imports.replace("*", "AutoModelForSeq2SeqLM, pipeline")}
print(type(AutoModelForSeq2SeqLM.from_pretrained({str(tmp_path / "en-de")!r}).decoder).__name__)
print(list(pipeline("dual-translation", model={str(tmp_path)!r})({ENGLISH[0]!r}, num_beams=1)[0]))
"""
    assert python("-c", code).split() == ["GruDecoder", "['translation_text']"]


@pytest.mark.parametrize("command", GROUPS)
def test_the_help_is_short_and_has_an_example_and_the_complete_one_every_flag(command):
    short = succeed(command, "--help")
    assert len(short.splitlines()) <= 80 and f"\n  hf-dual {command} --" in short
    listed = set(re.findall(r"^  --(\w+)", succeed(command, "--help_all"), re.MULTILINE))
    ours = {field.name for field in fields(DualSemiArguments)} - {
        field.name for field in fields(Seq2SeqTrainingArguments)
    }
    assert set(re.findall(r"^  --(\w+)", short, re.MULTILINE)) < listed and (ours < listed or command != "semi")


@pytest.mark.parametrize("flag", ["--max_step=3", "--lamda-xy", "--method=game", "--teacher_decay=0.5"])
def test_a_misspelt_flag_is_named(flag):
    assert f"unrecognized arguments: {flag}" in fail("dsl", flag)


def test_the_reference_is_current_and_the_manual_short():
    assert python(ROOT / "docs/make_reference.py") == (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in pages) <= 15_000
