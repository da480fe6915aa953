import json
import random

import numpy as np
import pytest
import sacrebleu
from builders import ENGLISH, GERMAN, python, succeed
from hypothesis import given, strategies

from hf_dual import InputError
from hf_dual.decoding.candidates import Candidate
from hf_dual.decoding.ranker import Weights
from hf_dual.decoding.segments import Segment
from hf_dual.evaluation.metrics import bleu_from_statistics, bleu_statistics, score_translations
from hf_dual.evaluation.tuning import best_weights


def sacrebleu_command(references, hypotheses, direction):
    options = ["-m", "bleu", "chrf", "-w", "4", "-l", direction, "-f", "json"]
    return json.loads(python("-m", "sacrebleu", references, *options, input=hypotheses, encoding="utf-8"))


def assert_equal_scores(ours, theirs):
    bleu, chrf = theirs
    assert 0 < bleu["score"] < 100
    assert ours["bleu"] == pytest.approx(bleu["score"], abs=1e-4)
    assert ours["chrf"] == pytest.approx(chrf["score"], abs=1e-4)
    assert (ours["bleu_signature"], ours["chrf_signature"]) == (bleu["signature"], chrf["signature"])


def test_evaluate_equals_the_sacrebleu_command_on_the_output_of_translate(pair_folder, data, loops_allowed):
    plain, dual = json.loads(succeed("evaluate", pair_folder, "--data", data, "--json"))["systems"]
    assert dual["alpha"] == {"en-de": 0.3, "de-en": 0.6}
    for system, flags in [(plain, ["--no_dual"]), (dual, [])]:
        for source, target, sentences in [("en", "de", ENGLISH), ("de", "en", GERMAN)]:
            output = succeed("translate", pair_folder, "--to", target, *flags, stdin="\n".join(sentences[:20]))
            direction = f"{source}-{target}"
            assert_equal_scores(system["scores"][direction], sacrebleu_command(f"{data}.{target}", output, direction))


def test_chinese_is_scored_as_the_sacrebleu_command_does(tmp_path):
    hypothesis, reference = "那只小狗在花园里睡觉。", "这只小狗在花园里跑步。"
    (tmp_path / "ref").write_text(reference + "\n", encoding="utf-8")
    ours = vars(score_translations([hypothesis], [reference], "zh-CN"))
    assert_equal_scores(ours, sacrebleu_command(tmp_path / "ref", hypothesis + "\n", "en-zh"))


def test_too_few_references_are_an_error():
    with pytest.raises(InputError, match="2 translations against 1 references"):
        score_translations(["a", "b"], ["a"], "en")


def test_tuning_finds_the_weight_that_picks_the_reference():
    right, wrong = "the dog sleeps in the house", "a cat runs to a garden"
    # -3α - (1-α) beats -α - 4(1-α) for α < 0.6, and -7α for α > 0.2.
    beam = [Candidate(wrong, -1.0, -3.9), Candidate(right, -3.0, -1.0), Candidate(wrong + "!", -7.0, 0.0)]
    assert best_weights([[Segment("", beam)]] * 10, [right] * 10, "en")[0] == Weights(0.5)
    beam = [Candidate(right, -9.0, -9.0), Candidate(wrong, -1.0, -1.0)]
    assert best_weights([[Segment("", beam)]] * 10, [right] * 10, "en")[0] is None


def test_tuning_takes_the_lm_where_only_it_knows_better():
    right, wrong = "the dog sleeps in the house", "a cat runs to a garden again"
    beams = [
        [Segment("", [Candidate(wrong, -1.0, -1.0, log_p_y=-30.0), Candidate(right, -2.0, -2.0, log_p_y=-20.0)])]
    ] * 10
    assert best_weights(beams, [right] * 10, "en")[0].lm_weight > 0.1
    assert best_weights(beams, [right] * 10, "en", two_term=True)[0] is None


def test_tuning_mostly_keeps_plain_beam_search_when_the_scores_are_noise():
    """Some setting of the grid always beats the beam on the sentences that it was chosen on."""
    kept = 0
    for seed in range(6):
        rng = random.Random(seed)

        def candidate(reference, errors, rng=rng):
            text = " ".join("xxx" if rng.random() < errors else word for word in reference.split())
            return Candidate(text, -10 * rng.random(), -10 * rng.random(), log_p_y=-30 * rng.random())

        beams = [[Segment(x, [candidate(x, 0.2 if rank else 0.17) for rank in range(6)])] for x in ENGLISH[:100]]
        kept += best_weights(beams, ENGLISH[:100], "en")[0] is None
    assert kept >= 4


SENTENCES = strategies.lists(strategies.sampled_from("abc"), max_size=7).map(" ".join)


@given(strategies.lists(strategies.tuples(SENTENCES, SENTENCES), min_size=1, max_size=4))
def test_bleu_from_sufficient_statistics_is_sacrebleus(pairs):
    sums = np.sum([bleu_statistics([text], reference, "en")[0] for text, reference in pairs], axis=0)
    expected = sacrebleu.corpus_bleu([text for text, _ in pairs], [[reference for _, reference in pairs]]).score
    assert bleu_from_statistics(sums) == pytest.approx(expected, abs=1e-6)
