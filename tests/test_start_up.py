"""Nothing slow is imported before it is needed, and yet `import hf_dual` registers all that it promises."""

import re
from dataclasses import fields

import pytest
from builders import ENGLISH, new_pair, python
from transformers import Seq2SeqTrainingArguments

from hf_dual import DualSemiArguments, DualTrainingArguments
from hf_dual.settings.help import help_text
from hf_dual.stages.setup.flags import parse_flags


def test_help_and_a_wrong_flag_do_without_torch():
    code = """
import contextlib, sys
from hf_dual.cli import main
sys.stdout.reconfigure(encoding="cp1252")
for words in (["--help"], ["--version"], ["check", "--help"], ["semi", "-h"], ["translate", "pair", "--too", "de"]):
    with contextlib.suppress(SystemExit):
        main(words)
print(sorted({"torch", "transformers", "numpy"} & set(sys.modules)))
"""
    output = python("-c", code)
    assert "--html FILE" in output and "--real_share REAL_SHARE" in output and output.endswith("[]\n")


@pytest.mark.parametrize(("command", "training"), [("dsl", DualTrainingArguments), ("semi", DualSemiArguments)])
def test_the_help_lists_every_flag_of_ours_and_none_that_does_not_exist(command, training, capsys):
    with pytest.raises(SystemExit):
        parse_flags(["--help"], training)
    assert capsys.readouterr().out == help_text(command)
    listed = set(re.findall(r"^  --(\w+)", help_text(command), re.MULTILINE))
    known = {field.name for group in (*parse_flags([], training)[:3], training) for field in fields(group)} | {"config"}
    assert known - {field.name for field in fields(Seq2SeqTrainingArguments)} < listed < known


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
