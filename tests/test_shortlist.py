"""The shortlist of dual inference: how it is fitted, and when it applies."""

import json
import random
import shutil
from dataclasses import replace

import pytest
from builders import PAIRS, succeed
from transformers import pipeline

from hf_dual import DualModel
from hf_dual.inference import shortlist
from hf_dual.inference.rules import Hypothesis, Weights, rank
from hf_dual.inference.shortlist import Shortlist, fit_shortlist, stored_shortlist
from hf_dual.inference.translation import translate

SOURCES, WEIGHTS = [x for x, _ in PAIRS[:30]], Weights(0.5)


def beams(number, seed):
    """Each character of a candidate is worth 0.2 nats to the reverse model, apart from noise."""
    rng = random.Random(seed)

    def candidate(letter):
        length = rng.randint(20, 40)
        return Hypothesis(letter * length, rng.gauss(-20, 3), rng.gauss(-30 + 0.2 * length, 2))

    return [list(map(candidate, "abcdefghijkl")) for _ in range(number)]


def test_a_fitted_shortlist_keeps_most_winners_of_new_beams():
    fitted, new = fit_shortlist(beams(500, seed=1), WEIGHTS), beams(500, seed=2)
    assert fitted.bonus == pytest.approx(0.2, abs=0.03)
    kept = [rank(fitted.of(beam), WEIGHTS)[0] == rank(beam, WEIGHTS)[0] for beam in new]
    assert sum(kept) / 500 == pytest.approx(0.95, abs=0.03)
    assert sum(len(fitted.of(beam)) for beam in new) / 500 < 4


def test_few_sentences_or_a_search_that_says_nothing_give_no_shortlist():
    assert fit_shortlist(beams(199, seed=1), WEIGHTS) is None
    contrary = [[replace(one, log_p_x_given_y=-2 * one.log_p_y_given_x) for one in beam] for beam in beams(300, seed=1)]
    assert fit_shortlist(contrary, WEIGHTS) is None


def test_a_copy_does_not_push_translations_off_the_shortlist():
    beam = [Hypothesis("copy", -1.0, is_copy=True), Hypothesis("good", -20.0), Hypothesis("poor", -30.0)]
    assert [one.text for one in Shortlist(0, 1).of(beam)] == ["copy", "good"]


def test_only_the_tuned_weights_use_the_shortlist_and_exact_turns_it_off(trained, tmp_path):
    def texts(**options):
        return [beam[0].text for beam in translate(trained, SOURCES, "de", **options)]

    exact, forward = texts(), texts(alpha=1)
    assert exact != forward
    trained.config.shortlists["en-de"] = Shortlist(bonus=0, margin=0).stored(Weights(0.3))
    assert texts() == forward
    assert exact == texts(exact=True) == texts(alpha=0.3) == texts(n_best=2)
    assert [
        one["translation_text"] for one in pipeline("dual-translation", model=trained)(SOURCES, exact=True)
    ] == exact
    trained.save_pretrained(tmp_path)
    command, lines = ["translate", tmp_path, "--to", "de"], "\n".join(SOURCES)
    assert succeed(*command, stdin=lines).splitlines() == forward
    assert succeed(*command, "--exact", stdin=lines).splitlines() == exact
    trained.config.inference_weights["en-de"] = {"alpha": 0.2}
    assert texts() == texts(exact=True) != forward


def test_tune_stores_a_shortlist_for_its_weights(pair_folder, data, tmp_path, monkeypatch):
    monkeypatch.setattr(shortlist, "_LEAST_SENTENCES", 5)
    folder = shutil.copytree(pair_folder, tmp_path / "pair")
    tuned = json.loads(succeed("tune", folder, "--data", data))
    config = DualModel.from_pretrained(folder).config
    assert config.shortlists and all(label in tuned and stored_shortlist(config, label) for label in config.shortlists)
