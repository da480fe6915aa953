"""Nothing slow is imported before it is needed, and yet `import hf_dual` registers all that it promises."""

import pytest
from builders import ENGLISH, new_pair, python


def test_help_and_a_wrong_flag_do_without_torch():
    code = """
import contextlib, sys
from hf_dual.cli import main
for words in (["--help"], ["--version"], ["check", "--help"], ["translate", "pair", "--too", "de"]):
    with contextlib.suppress(SystemExit):
        main(words)
print(sorted({"torch", "transformers", "numpy"} & set(sys.modules)))
"""
    output = python("-c", code)
    assert "--html FILE" in output and output.endswith("[]\n")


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
