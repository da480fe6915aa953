"""What is scored is what is shipped, and it ships whole translations."""

import json
import shutil

import pytest
from builders import ENGLISH, GERMAN, PAIRS, figure, succeed, write_aligned

from hf_dual import DualChecker, DualReranker

pytestmark = pytest.mark.slow


def test_evaluate_scores_the_lines_that_translate_writes(pair_folder, engine, tmp_path):
    config = json.loads((path := shutil.copytree(pair_folder, tmp_path / "pair") / "config.json").read_text())
    # As an earlier release tuned them.
    config["inference_weights"]["en-de"] |= {"forward_slope": 1, "lm_slope": 0, "length_slope": 0, "margin": 0}
    path.write_text(json.dumps(config))
    lines = [*ENGLISH[:30], " ".join(ENGLISH[:3]), "The <b>dog</b> sees {name}.", "DOG DOG CAT", "42", ""]
    data, flags = (
        write_aligned(tmp_path / "d", [(line, "Ein Hund.") for line in lines]),
        ["--to", "de", "--engine", engine],
    )
    succeed("evaluate", path.parent, "--data", data, *flags, "--save_translations", tmp_path / "scored")
    plain, dual = (file.read_text() for file in sorted((tmp_path / "scored").iterdir()))
    assert dual == succeed("translate", path.parent, *flags, "--input", f"{data}.en") != plain
    assert plain == succeed("translate", path.parent, *flags, "--input", f"{data}.en", "--no_dual")


@pytest.mark.parametrize("list_weights", [{}, {"en-de": {"alpha": 1.0}}])
def test_a_whole_translation_beats_its_first_words(list_weights, trained, tmp_path):
    trained.config.inference_weights, trained.config.list_weights = {"en-de": {"alpha": 1.0}}, list_weights
    trained.save_pretrained(tmp_path)
    # As a person's do, these translations have a word that the forward direction would not have chosen.
    pairs = [(x, y.replace(".", " wohl.")) for x, y in PAIRS if len(y.split()) > 8][:30]
    sources, lists = [x for x, _ in pairs], [[" ".join(y.split()[:3]) + ".", y] for _, y in pairs]
    lines = "\n".join(json.dumps({"source": x, "candidates": some}) for x, some in zip(sources, lists, strict=True))

    def wins(chosen):
        return sum(text == y for text, (_, y) in zip(chosen, pairs, strict=True))

    assert wins(succeed("rerank", tmp_path, "--to", "de", "--alpha", 1, stdin=lines).splitlines()) < 15
    assert wins(succeed("rerank", tmp_path, "--to", "de", stdin=lines).splitlines()) >= 28
    assert wins(ranked[0].text for ranked in DualReranker(trained, "de").rerank(sources, lists)) >= 28


def test_a_whole_document_in_one_row_is_only_called_too_long(trained):
    huge, usual = DualChecker(trained, "de").check(
        [" ".join(ENGLISH * 50), ENGLISH[0]], [" ".join(GERMAN * 50), GERMAN[0]]
    )
    assert huge["flags"] == ["too_long"] and usual["omission_score"] is not None


def test_korean_is_not_split_at_its_spaces_alone():
    assert "tok:char" in figure(["개가 잔다."], ["개는 잔다."], "ko").signature
