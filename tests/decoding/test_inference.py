import math
from dataclasses import replace

import pytest
import torch
from builders import ENGLISH, GERMAN, candidate, plain_lm_log_p, plain_log_p
from transformers import pipeline

from hf_dual import DualReranker, InputError
from hf_dual.decoding.decoder import translate
from hf_dual.decoding.ranker import GivenWeights, Ranker

SOURCES = {"de": ENGLISH, "en": GERMAN}


@pytest.fixture(scope="module", params=["transformers", "ctranslate2"])
def pipe(pair_folder, request):
    return pipeline("dual-translation", model=str(pair_folder), engine=request.param)


def texts(results):
    return [result["translation_text"] for result in results]


def ranker(alpha, **others):
    return Ranker.from_stored({"alpha": alpha} | others)


def test_dual_score_by_hand():
    hypothesis = candidate("Hund", -2.0, -10.0, -8.0)
    assert ranker(0.75).score(hypothesis) == -4.0
    assert ranker(0.75, lm_weight=0.5, length_bonus=0.25).score(hypothesis) == -4.0 - 4.0 + 1.0
    assert ranker(1.0).score(candidate("", -2.0, -math.inf, -math.inf)) == -2.0
    assert ranker(0.0).score(candidate("", -math.inf, -2.0)) == -2.0


def test_only_the_shortlist_of_the_first_pass_can_win():
    own = Ranker.from_stored({"alpha": 1.0, "first_length": -1.0})
    candidates = own.shortlisted([candidate("a" * length, float(length - 9)) for length in range(1, 8)])
    assert own.ranked(map(own.scored, candidates))[0].text == "aaaa" and Ranker.from_stored(own.stored()) == own


def test_a_constraint_comes_before_the_score_unless_it_is_ignored():
    looping, plain = candidate("a a a", -1.0, violations=frozenset({"repetition"})), candidate("a", -9.0)
    for own, winner in ((ranker(1.0), "a"), (replace(ranker(1.0), ignored=frozenset({"repetition"})), "a a a")):
        assert own.ranked(map(own.scored, [looping, plain]))[0].text == winner


@pytest.mark.parametrize("lang", ["de", "en"])
def test_alpha_one_and_zero_give_the_forward_and_the_reverse_ranking(trained, lang):
    there, back = (trained.xy, trained.yx) if lang == "de" else (trained.yx, trained.xy)
    source, candidates = SOURCES[lang][0], SOURCES["en" if lang == "de" else "de"][:12]
    forward = sorted(candidates, key=lambda y: -plain_log_p(there, source, y).item())
    reverse = sorted(candidates, key=lambda y: -plain_log_p(back, y, source).item())
    assert forward != reverse
    for alpha, expected in [(1.0, forward), (0.0, reverse)]:
        (ranked,) = DualReranker(trained, lang, alpha).rerank([source], [candidates])
        assert [hypothesis.text for hypothesis in ranked] == expected


def test_the_reranker_takes_uneven_empty_and_overlong_candidates(trained):
    none, some = DualReranker(trained, "de", 0.5).rerank(ENGLISH[:2], [[], ["Hund " * 600, "", GERMAN[1]]])
    assert none == []
    assert [hypothesis.text for hypothesis in some] == [GERMAN[1], "", "Hund " * 600]
    assert math.isfinite(some[1].score) and some[2].score == -math.inf
    with pytest.raises(InputError, match="2 sources but 1 lists"):
        DualReranker(trained, "de").rerank(ENGLISH[:2], [GERMAN[:2]])


@pytest.mark.parametrize("lang", ["de", "en"])
def test_no_dual_is_stock_beam_search(pipe, lang, loops_allowed):
    direction = pipe.model.xy if lang == "de" else pipe.model.yx
    expected = []
    for source in SOURCES[lang][:10]:
        output = direction.model.generate(**direction.tokenizer(source, return_tensors="pt"), num_beams=4)
        expected.append(direction.tokenizer.decode(output[0], skip_special_tokens=True))
    assert texts(pipe(SOURCES[lang][:10], tgt_lang=lang, no_dual=True)) == expected


@pytest.mark.parametrize(("lang", "alpha"), [("de", 0.3), ("en", 0.6)])
def test_n_best_lists_belong_to_their_inputs_and_use_that_directions_weight(pipe, lang, alpha):
    there, back = pipe.model.translators(lang)
    results = pipe(SOURCES[lang][:5], tgt_lang=lang, n_best=3, batch_size=2)
    assert [hypotheses[0]["translation_text"] for hypotheses in results] == texts(
        pipe(SOURCES[lang][:5], tgt_lang=lang)
    )
    for source, hypotheses in zip(SOURCES[lang][:5], results, strict=True):
        assert len(set(texts(hypotheses))) == 3
        assert hypotheses == sorted(hypotheses, key=lambda hypothesis: -hypothesis["score"])
        for hypothesis in hypotheses:
            forward = plain_log_p(there, source, hypothesis["translation_text"]).item()
            reverse = plain_log_p(back, hypothesis["translation_text"], source).item()
            assert hypothesis["log_p_y_given_x"] == pytest.approx(forward, abs=1e-3)
            assert hypothesis["log_p_x_given_y"] == pytest.approx(reverse, abs=1e-3)
            assert hypothesis["score"] == pytest.approx(alpha * forward + (1 - alpha) * reverse, abs=1e-3)


def test_output_depends_on_neither_batch_size_nor_order(pipe):
    sources = ENGLISH[:30] + ENGLISH[:3]
    together = pipe(sources, lm_weight=0.2)
    assert pipe(sources, lm_weight=0.2, batch_size=1) == together == pipe(sources[::-1], lm_weight=0.2)[::-1]


def test_the_shapes_of_pipeline_input(pipe):
    expected = pipe(GERMAN[:2], tgt_lang="en")
    assert pipe(GERMAN[0], tgt_lang="en") == expected[:1]
    assert list(pipe(iter(GERMAN[:2]), src_lang="de")) == expected
    assert pipe([]) == []
    for wrong in (None, "half an emoji \ud83d"):
        with pytest.raises(InputError, match="translates strings"):
            pipe(["A dog.", wrong])
    assert texts(pipe(["", GERMAN[0], " \t"], tgt_lang="en")) == ["", expected[0]["translation_text"], ""]


def test_options_at_construction_and_a_saved_pipeline(pipe, tmp_path):
    pipe.save_pretrained(tmp_path)
    to_english = pipeline("dual-translation", model=str(tmp_path), tgt_lang="en", alpha=0.0)
    assert to_english(GERMAN[:6]) == pipe(GERMAN[:6], tgt_lang="en", alpha=0.0)
    assert to_english(ENGLISH[:3], src_lang="en", no_dual=True) == pipe(ENGLISH[:3], no_dual=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tgt_lang": "fr"}, "'de' or 'en', not into 'fr'"),
        ({"tgt_lang": "de", "src_lang": "de"}, "both 'de'"),
        ({"alpha": 1.5}, "between 0"),
        ({"alpha": 0.5, "no_dual": True}, "one of the two"),
        ({"n_best": 5}, r"num_beams \(4\)"),
        ({"num_beams": 0}, "at least 1"),
        ({"lm_weight": -1}, "0 or more"),
        ({"length_bonus": 1, "no_dual": True}, "one of the two"),
        ({"engine": "marian"}, "auto, transformers, ctranslate2"),
        ({"engine": "transformers", "compute_type": "int8"}, "needs the ctranslate2 engine"),
        ({"beams": 2}, "no option beams"),
    ],
)
def test_wrong_pipeline_options_are_named(pipe, options, message):
    with pytest.raises(InputError, match=message):
        pipe(["A dog runs."], **options)


def test_an_input_beyond_the_models_length_is_translated_in_pieces(pipe, loops_allowed):
    first, long, last = texts(pipe([ENGLISH[0], " ".join(ENGLISH[:90]), ENGLISH[1]], num_beams=1, no_split=True))
    each = texts(pipe(ENGLISH[:90], num_beams=1))
    assert (first, long, last) == (each[0], " ".join(each), each[1])


def test_a_model_that_never_ends_is_cut_at_each_sentences_own_limit_and_gives_one_line(trained, engine):
    vocab = trained.xy.tokenizer.get_vocab()
    with torch.no_grad():
        trained.forward_model.final_logits_bias[0, vocab["a"]] = 100
    short, long = translate(trained, ["dog", ENGLISH[0]], "de", dual=False, engine=engine)
    assert [one.text for one in short] == ["a" * (3 * 2 + 9)] and len(long[0].text) > len(short[0].text)
    with torch.no_grad():
        trained.forward_model.final_logits_bias[0, vocab["Ċ"]] = 100  # the byte of a line feed
    (hypotheses,) = translate(trained, [ENGLISH[0]], "de", n_best=4, engine=engine)
    assert not any("\n" in hypothesis.text for hypothesis in hypotheses)


def test_an_empty_candidate_and_fewer_than_n_distinct_ones(trained, engine):
    vocab = trained.xy.tokenizer.get_vocab()
    with torch.no_grad():  # all that it can say is white space
        trained.forward_model.final_logits_bias[0, [vocab["</s>"], vocab["Ġ"]]] = 100
    ((only,),) = translate(trained, ENGLISH[:1], "de", n_best=4, lm_weight=0.1, engine=engine)
    assert only.text == "" and only.log_p_x_given_y == pytest.approx(
        plain_log_p(trained.yx, "", ENGLISH[0]).item(), abs=1e-3
    )
    assert only.log_p_y_given_x == pytest.approx(plain_log_p(trained.xy, ENGLISH[0], "").item(), abs=1e-3)
    assert translate(trained, ENGLISH[:1], "de", engine=engine)[0][0].text == ""


def test_a_candidate_too_long_for_the_reverse_model_loses_and_if_all_are_the_beams_first_wins(trained, engine):
    def best(**options):
        return translate(trained, ENGLISH[:20], "de", engine=engine, **options)

    beams, plain = best(n_best=4, dual=False), best(dual=False)
    trained.yx.max_length = limit = 10
    outcomes = set()
    for source, beam, (first,), (chosen,) in zip(ENGLISH, beams, plain, best(alpha=0.5), strict=False):
        fitting = [one.text for one in beam if max(map(len, trained.yx.encode([(one.text, source)])[0])) <= limit]
        assert chosen.text in (fitting or [first.text])
        outcomes.add(len(fitting) / len(beam))
    assert {0, 1} < outcomes


@pytest.mark.parametrize("weights", [(0.6, 0, 0), (0.5, 0.3, 0.2), (0, 0.1, 0), (1, 0.3, 0.1), (0.9, 0, -0.1)])
def test_skipping_hopeless_candidates_changes_no_winner_and_the_terms_explain_it(pipe, weights):
    options = dict(zip(("alpha", "lm_weight", "length_bonus"), weights, strict=True))
    ranked = pipe(ENGLISH[:40], n_best=8, num_beams=8, **options)
    assert texts(pipe(ENGLISH[:40], num_beams=8, **options)) == texts(best for best, *_ in ranked)
    assert any(best["beam_rank"] > 1 for best, *_ in ranked)
    for one in ranked[0]:
        lm = plain_lm_log_p(pipe.model.lms[1], one["translation_text"])
        assert one["lm_term"] == pytest.approx(weights[1] * lm, abs=1e-3)
        assert one["length_term"] == pytest.approx(weights[2] * len(one["translation_text"]))
        assert one["score"] == pytest.approx(sum(value for name, value in one.items() if name.endswith("_term")))


def test_nothing_is_computed_twice_or_for_a_zero_weight(trained):
    rows = dict.fromkeys(("forward", "reverse", "lm"), 0)
    for name, scorer in zip(rows, (trained.xy, trained.yx, trained.lms[1]), strict=True):

        def counting(examples, *limit, name=name, score=scorer.score_examples):
            rows[name] += len(examples)
            return score(examples, *limit)

        scorer.score_examples = counting

    def work(sources=ENGLISH[:20], **options):
        rows.update(dict.fromkeys(rows, 0))
        translate(trained, sources, "de", 8, engine="transformers", **options)
        return dict(rows)

    everything = work(alpha=0.8, lm_weight=0.1, n_best=8)
    assert everything["forward"] < everything["reverse"] == everything["lm"]  # the search knows most forward scores
    assert 0 < work(alpha=0.8)["reverse"] < everything["reverse"] and work(alpha=0.8)["lm"] == 0
    assert work(alpha=1.0)["reverse"] == work(alpha=0.0)["forward"] == sum(work(dual=False).values()) == 0
    assert work(ENGLISH[:20] * 3, alpha=0.8) == work(alpha=0.8)


def test_given_weights_replace_or_amend_the_tuned_ones(trained):
    trained.config.inference_weights["en-de"] = {"alpha": 0.3, "lm_weight": 0.2, "length_bonus": 0.1}
    assert GivenWeights().for_beams(trained, "de") == ranker(0.3, lm_weight=0.2, length_bonus=0.1)
    assert GivenWeights(alpha=0.7).for_beams(trained, "de") == ranker(0.7)
    assert GivenWeights(lm_weight=0).for_beams(trained, "de") == ranker(0.3, lm_weight=0, length_bonus=0.1)
    assert GivenWeights().for_beams(trained.with_language_models([]), "de") == Ranker()
    with pytest.raises(InputError, match="needs language models"):
        GivenWeights(0.5, 0.1).for_beams(trained.with_language_models([]), "de")
