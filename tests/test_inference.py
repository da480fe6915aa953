import math

import pytest
import torch
from builders import ENGLISH, GERMAN, plain_log_p
from transformers import pipeline

from hf_dual import DualReranker, InputError
from hf_dual.inference.pieces import split_to_fit
from hf_dual.inference.reranker import Hypothesis, dual_score
from hf_dual.inference.translation import translate

SOURCES = {"de": ENGLISH, "en": GERMAN}


@pytest.fixture(scope="module")
def pipe(pair_folder):
    return pipeline("dual-translation", model=str(pair_folder))


def texts(results):
    return [result["translation_text"] for result in results]


def test_dual_score_by_hand():
    assert dual_score(-2.0, -10.0, alpha=0.75) == -4.0
    assert dual_score(-2.0, -math.inf, alpha=1.0) == dual_score(-math.inf, -2.0, alpha=0.0) == -2.0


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
def test_no_dual_is_stock_beam_search(pipe, lang):
    translator = pipe.model.xy if lang == "de" else pipe.model.yx
    expected = []
    for source in SOURCES[lang][:10]:
        output = translator.model.generate(**translator.tokenizer(source, return_tensors="pt"), num_beams=4)
        expected.append(translator.tokenizer.decode(output[0], skip_special_tokens=True))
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
    together = pipe(ENGLISH[:12])
    assert pipe(ENGLISH[:12], batch_size=1) == together == pipe(ENGLISH[:12][::-1])[::-1]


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
        ({"beams": 2}, "no option beams"),
    ],
)
def test_wrong_pipeline_options_are_named(pipe, options, message):
    with pytest.raises(InputError, match=message):
        pipe(["A dog runs."], **options)


def test_an_input_beyond_the_models_length_is_translated_in_pieces(pipe, caplog):
    first, long, last = texts(pipe([ENGLISH[0], " ".join(ENGLISH[:90]), ENGLISH[1]], num_beams=1))
    each = texts(pipe(ENGLISH[:90], num_beams=1))
    assert (first, long, last) == (each[0], " ".join(each), each[1])
    assert "translated in 90 pieces" in caplog.text


@pytest.mark.parametrize("text", ["dog " * 700, "x" * 3000, "猫" * 400 + "。犬。"], ids=["words", "letters", "kanji"])
def test_splitting_loses_nothing_but_white_space(trained, text):
    pieces = split_to_fit(trained.xy, text)
    assert "".join("".join(pieces).split()) == "".join(text.split())
    assert max(map(len, trained.xy.encode_sources(pieces))) <= 65


def test_a_model_that_never_ends_is_cut_at_each_sentences_own_limit_and_gives_one_line(trained):
    vocab = trained.xy.tokenizer.get_vocab()
    with torch.no_grad():
        trained.forward_model.final_logits_bias[0, vocab["a"]] = 100
    short, long = translate(trained, ["dog", ENGLISH[0]], "de", dual=False)
    assert short == [Hypothesis("a" * (3 * 2 + 9))] and len(long[0].text) > len(short[0].text)
    with torch.no_grad():
        trained.forward_model.final_logits_bias[0, vocab["Ċ"]] = 100  # the byte of a line feed
    (hypotheses,) = translate(trained, [ENGLISH[0]], "de", n_best=4)
    assert not any("\n" in hypothesis.text for hypothesis in hypotheses)
