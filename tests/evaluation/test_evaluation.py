import json
import random

import pytest
import sacrebleu
from builders import ENGLISH, GERMAN, candidate, figure, python, succeed
from hypothesis import given, strategies

from hf_dual import InputError
from hf_dual.decoding.candidates import FORWARD, LM, REVERSE
from hf_dual.evaluation.metrics import BLEU, CHRF, Output
from hf_dual.evaluation.tuner import Tuner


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
    bleu, chrf = (figure([hypothesis], [reference], "zh-CN", metric) for metric in (BLEU, CHRF))
    ours = {"bleu": bleu.score, "chrf": chrf.score, "bleu_signature": bleu.signature, "chrf_signature": chrf.signature}
    assert_equal_scores(ours, sacrebleu_command(tmp_path / "ref", hypothesis + "\n", "en-zh"))


def test_too_few_references_are_an_error():
    with pytest.raises(InputError, match="2 translations against 1 references"):
        BLEU.score(Output("en", [], ["a"], ["a", "b"]))


RIGHT, WRONG = "the dog sleeps in the house", "a cat runs to a garden"


def tuner(lists, references):
    return Tuner(lists, Output("en", references, references, []), BLEU)


def test_tuning_finds_the_weight_that_picks_the_reference():
    # -3α - (1-α) beats -α - 4(1-α) for α < 0.6, and -7α for α > 0.2.
    beam = [candidate(WRONG, -1.0, -3.9), candidate(RIGHT, -3.0, -1.0), candidate(WRONG + "!", -7.0, 0.0)]
    own, start = tuner([beam] * 10, [RIGHT] * 10), {FORWARD: 0.7, REVERSE: 0.3}
    weights = own.fit(start, start)
    assert 0.2 < weights[FORWARD] / sum(weights.values()) < 0.6
    assert own.score(start) < 10 and own.score(weights) == pytest.approx(100)


def test_tuning_takes_the_lm_where_only_it_knows_better():
    own = tuner([[candidate(WRONG, -1.0, -1.0, -30.0), candidate(RIGHT, -2.0, -2.0, -20.0)]] * 10, [RIGHT] * 10)
    two, three = {FORWARD: 0.5, REVERSE: 0.5}, {FORWARD: 0.5, REVERSE: 0.5, LM: 0.0}
    assert own.held_out_score(two, two) < 10 and own.held_out_score(three, three) == pytest.approx(100)


def test_a_candidate_that_breaks_a_constraint_never_counts():
    beam = [candidate(WRONG, -9.0), candidate(RIGHT, -1.0, violations=frozenset({"copy"}))]
    assert tuner([beam], [RIGHT]).score({FORWARD: 1.0}) < 10


def test_tuning_mostly_keeps_plain_beam_search_when_the_scores_are_noise():
    """Some weights always beat the beam on the sentences that they were chosen on."""
    kept, start = 0, {FORWARD: 0.7, REVERSE: 0.3, LM: 0.2}
    for rng in map(random.Random, range(6)):

        def noisy(reference, errors, rng=rng):
            text = " ".join("xxx" if rng.random() < errors else word for word in reference.split())
            return candidate(text, -10 * rng.random(), -10 * rng.random(), -30 * rng.random())

        own = tuner([[noisy(x, 0.2 if rank else 0.17) for rank in range(6)] for x in ENGLISH[:100]], ENGLISH[:100])
        kept += own.held_out_score(start, start) < own.score({})
    assert kept >= 4


SENTENCES = strategies.lists(strategies.sampled_from("abc"), max_size=7).map(" ".join)


@given(strategies.lists(strategies.tuples(SENTENCES, SENTENCES), min_size=1, max_size=4))
def test_bleu_from_sufficient_statistics_is_sacrebleus(pairs):
    sums = BLEU.statistics(Output("en", [], [reference for _, reference in pairs], [text for text, _ in pairs])).sum(0)
    expected = sacrebleu.corpus_bleu([text for text, _ in pairs], [[reference for _, reference in pairs]]).score
    assert BLEU.from_statistics(sums) == pytest.approx(expected, abs=1e-6)
