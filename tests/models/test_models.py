import copy
import math

import ctranslate2
import pytest
import torch
from builders import ENGLISH, PAIRS, new_pair, plain_lm_log_p, plain_log_p, tokenizer, train
from hypothesis import example, given, strategies
from transformers import T5Config, T5ForConditionalGeneration, T5Tokenizer

from hf_dual import DualModel, InputError
from hf_dual.decoding.decoder import translate
from hf_dual.models.direction import Direction
from hf_dual.plan.presets import PRESETS


@given(strategies.text())
@example("  two  spaces\tand a tab ")
@example("猫が寝ている。 बिल्ली सो रही है القطة نائمة 🐈‍⬛ ﬁ ① e\u0301 \u00a0\u2028")
@example("a </s> b <pad><unk>")
def test_the_tokenizer_gives_any_text_back(text):
    ids = tokenizer()(text).input_ids
    assert tokenizer().decode(ids, skip_special_tokens=True) == text
    assert [i for i in ids if i in tokenizer().all_special_ids] == [tokenizer().eos_token_id]


def test_an_added_token_is_read_whole():
    changed = copy.deepcopy(tokenizer())
    changed.add_tokens(["ice cream"])
    direction = Direction(new_pair(sizes=[700] * 4).forward_model, changed)
    assert direction.encode_sources(["I eat ice cream."]) == changed(["I eat ice cream."]).input_ids


@pytest.mark.parametrize("sizes", [(600, 600, 600, 600), (600, 400, 300, 500)], ids=["one tokenizer", "four"])
def test_batched_scores_equal_single_ones_from_plain_transformers(arch, sizes):
    pair = new_pair(arch, dropout=0.3, sizes=sizes).train()
    pairs = [*PAIRS[:10], ("", "Leer."), ("Empty.", "")]
    scores = pair.score(pairs)
    assert pair.xy.model.training  # scoring switched dropout off only while it ran
    pair.eval()
    for (x, y), score in zip(pairs, scores, strict=True):
        assert score["log_p_y_given_x"] == pytest.approx(plain_log_p(pair.xy, x, y).item(), abs=1e-4)
        assert score["log_p_x_given_y"] == pytest.approx(plain_log_p(pair.yx, y, x).item(), abs=1e-4)
        assert score["log_p_x"] == pytest.approx(plain_lm_log_p(pair.lms[0], x), abs=1e-4)
        assert score["log_p_y"] == pytest.approx(plain_lm_log_p(pair.lms[1], y), abs=1e-4)


def test_the_output_layer_sees_real_tokens_only(arch, monkeypatch):
    pair, rows = new_pair(arch), []
    linear = torch.nn.functional.linear

    def spy(features, weight, bias=None):
        rows.extend([features.shape[:-1].numel()] if len(weight) > 500 else [])
        return linear(features, weight, bias)

    monkeypatch.setattr(torch.nn.functional, "linear", spy)
    pair.xy.score(PAIRS[:20])
    assert sum(rows) == sum(len(target) for _, target in pair.xy.encode(PAIRS[:20]))


def test_another_architecture_is_scored_with_its_prefix_and_trains(tmp_path):
    torch.manual_seed(0)
    ids = {"pad_token_id": tokenizer().pad_token_id, "decoder_start_token_id": 1, "eos_token_id": 0}
    config = T5Config(vocab_size=len(tokenizer()), d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2, **ids)
    models = [(T5ForConditionalGeneration(config).eval(), tokenizer()) for _ in range(2)]
    pair = DualModel.from_models(*models, source_lang="en", target_lang="de", forward_prefix="to German: ")
    before = [score["log_p_y_given_x"] for score in pair.score(PAIRS[:8])]
    assert before == pytest.approx([plain_log_p(pair.xy, f"to German: {x}", y).item() for x, y in PAIRS[:8]], abs=1e-3)
    train(pair, tmp_path, PAIRS[:8], lambda_xy=0, lambda_yx=0, max_steps=5, max_grad_norm=1).save_model()
    after = [score["log_p_y_given_x"] for score in pair.score(PAIRS[:8])]
    assert sum(after) > sum(before)
    assert DualModel.from_pretrained(tmp_path).score(PAIRS[:8]) == pair.score(PAIRS[:8])


def test_a_literal_special_token_is_text_even_where_the_vocabulary_has_it_as_a_piece():
    unigram = T5Tokenizer([("<pad>", 0), ("</s>", 0), ("<unk>", 0), *((c, -2.0) for c in "▁<>/spadb")], extra_ids=0)
    for tokens in (unigram, tokenizer()):
        for ids in Direction(new_pair().forward_model, tokens).encode([("a </s> b <pad>", "<pad></s>")])[0]:
            assert ids.index(tokens.eos_token_id) == len(ids) - 1 and tokens.pad_token_id not in ids


def test_a_sentence_too_long_for_the_model_scores_nan_and_spares_the_others():
    scores = new_pair().score([PAIRS[0], ("dog " * 600, "Hund")])
    assert math.isfinite(scores[0]["gap"]) and math.isfinite(scores[1]["log_p_y"])
    assert math.isnan(scores[1]["log_p_y_given_x"]) and math.isnan(scores[1]["gap"])


def test_two_models_that_share_only_some_weights_are_refused():
    pair = new_pair()
    pair.backward_model.model.encoder = pair.forward_model.model.encoder
    with pytest.raises(InputError, match="share some weights"):
        DualModel.from_models(
            *((one.model, tokenizer()) for one in pair.directions), source_lang="en", target_lang="de"
        )


@pytest.fixture(scope="module")
def gru(tmp_path_factory):
    pair = new_pair("gru", width=24)
    options = {"max_steps": 40, "optim": "adamw_torch", "lambda_xy": 0, "lambda_yx": 0}
    train(pair, tmp_path_factory.mktemp("gru"), PAIRS, **options)
    return pair.forward_model.eval()


@pytest.mark.parametrize("beams", [1, 12])
def test_gru_beams_are_equal_with_and_without_the_cache(gru, beams):
    inputs = tokenizer()(ENGLISH[:6], padding=True, return_tensors="pt")
    options = {"num_beams": beams, "num_return_sequences": beams, "max_length": 20}
    cached, plain = (gru.generate(**inputs, **options, use_cache=use) for use in (True, False))
    assert torch.equal(cached, plain)
    assert len(set(map(tuple, cached.tolist()))) > beams


def test_gru_decoding_does_constant_work_per_step(gru):
    calls = []
    hooks = [getattr(gru.decoder, n).register_forward_hook(lambda *_, n=n: calls.append(n)) for n in ("cell", "key")]
    gru.generate(**tokenizer()(ENGLISH[:1], return_tensors="pt"), num_beams=3, min_length=16, max_length=16)
    for hook in hooks:
        hook.remove()
    assert calls == ["key"] + ["cell"] * 15


def test_gru_ignores_padding_on_either_side(gru):
    short, long = sorted(ENGLISH[:20], key=len)[::19]
    start = torch.zeros((2, 3), dtype=torch.long)
    alone = gru(**tokenizer()([short], return_tensors="pt"), decoder_input_ids=start[:1]).logits[0]
    for side in ("left", "right"):
        inputs = tokenizer()([short, long], padding=True, padding_side=side, return_tensors="pt")
        torch.testing.assert_close(gru(**inputs, decoder_input_ids=start).logits[0], alone, atol=1e-5, rtol=1e-5)


def test_the_paper_preset_has_the_papers_sizes():
    paper = PRESETS["paper"]
    assert [paper.vocab_size(1e9, pair) for pair in [("en", "de"), ("fr", "en"), ("en", "zh")]] == [50000, 30000, 30000]
    with torch.device("meta"):
        model = paper.gru.build(tokenizer(), 0.0)
    assert paper.default_arch == "gru"
    assert (model.encoder.left_to_right.input_size, model.encoder.right_to_left.hidden_size) == (620, 1000)
    assert (model.decoder.embed_tokens.embedding_dim, model.decoder.cell.hidden_size) == (620, 1000)


def test_a_fine_tuned_marian_converts_to_ctranslate2_and_agrees(trained, tmp_path):
    options = {"optim": "adamw_torch", "learning_rate": 1e-3, "label_smoothing_factor": 0.1, "weight_decay": 0.1}
    train(trained, tmp_path / "pair", max_steps=5, **options).save_model()
    assert not trained.forward_model.get_input_embeddings().weight[-1].any()
    ctranslate2.converters.TransformersConverter(str(tmp_path / "pair/en-de")).convert(str(tmp_path / "converted"))
    engine, tokens = ctranslate2.Translator(str(tmp_path / "converted")), trained.xy.tokenizer
    sources = [[*tokens.tokenize(x), "</s>"] for x, _ in PAIRS[:8]]
    results = engine.score_batch(sources, [tokens.tokenize(y) for _, y in PAIRS[:8]])
    assert [sum(result.log_probs) for result in results] == pytest.approx(trained.xy.score(PAIRS[:8]), abs=1e-3)
    greedy = [tokens.convert_tokens_to_string(r.hypotheses[0]) for r in engine.translate_batch(sources, beam_size=1)]
    assert greedy == [best.text for (best,) in translate(trained, ENGLISH[:8], "de", num_beams=1)]
