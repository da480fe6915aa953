"""CTranslate2 runs a model only if it computes the same, and an export has the right tokens."""

import json

import ctranslate2
import pytest
import torch
import transformers
from builders import ENGLISH, GERMAN, PAIRS, SHORT, plain_log_p, succeed
from pretrained import SIZE, train_pieces

from hf_dual import DualModel, DualReranker, InputError
from hf_dual.decoding.decoder import translate
from hf_dual.engines import conversion
from hf_dual.engines.choice import open_engines

pytestmark = pytest.mark.filterwarnings("ignore:Recommended")

LANGUAGES = {"source_lang": "en", "target_lang": "de"}


def texts(pair, **options):
    return [beam[0].text for beam in translate(pair, ["A dog."], "de", 2, **options)]


@pytest.mark.parametrize("family", ["t5", "llm"])
def test_a_conversion_that_computes_something_else_is_never_used(family, published, monkeypatch, tmp_path):
    pair, save = DualModel.from_model(published(family), **LANGUAGES), conversion._specification
    pair.forward_model.lm_head.weight.data[5] += 0.5  # so that no other test's conversion is in the cache

    def wrong(loader, model, *others):
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight * 1.1)
        return save(loader, model, *others)

    monkeypatch.setattr(conversion, "_specification", wrong)
    assert texts(pair) == texts(pair, engine="transformers")
    with pytest.raises(InputError, match="differs by"):
        texts(pair, engine="ctranslate2")


def test_a_llama_with_its_own_head_size_translates_as_in_transformers(published):
    size = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(vocab_size=400, head_dim=24, initializer_range=0.3, **size)
    )
    pair = DualModel.from_model(
        (model.eval(), transformers.AutoTokenizer.from_pretrained(published("llm"))), **LANGUAGES
    )
    with pair.xy.generating(max_new_tokens=5):
        assert texts(pair) == texts(pair, engine="transformers")


def test_an_llm_that_only_scores_is_not_converted(published, monkeypatch):
    monkeypatch.setattr(conversion, "_loaded", lambda *args: pytest.fail("it was converted"))
    assert DualReranker(DualModel.from_model(published("llm"), **LANGUAGES), "de").rerank(["A dog."], [["Ein Hund."]])


def test_an_llm_keeps_to_its_bad_words(published):
    direction = (model := DualModel.from_model(published("llm"), **LANGUAGES)).xy
    engine, sources = open_engines(model, engine="ctranslate2").xy.engine, direction.encode_sources(["A dog."])
    banned = engine.search(sources, 1)[0][0].ids[0]
    direction.model.generation_config.bad_words_ids = [[banned]]
    assert banned not in open_engines(model, engine="ctranslate2").xy.engine.search(sources, 1)[0][0].ids


@pytest.fixture
def two_vocabularies(tmp_path):
    """An OPUS-MT model whose source has more tokens than its target, and `<pad>` as the last of each."""
    (folder := tmp_path / "opus").mkdir()
    for name, table, sentences, size in (("source", "vocab", ENGLISH, 150), ("target", "target_vocab", GERMAN, 120)):
        pieces = ["</s>", "<unk>", *dict(train_pieces(sentences, size, folder / f"{name}.spm")), "<pad>"]
        (folder / f"{table}.json").write_text(json.dumps({piece: id_ for id_, piece in enumerate(pieces)}))
    (folder / "tokenizer_config.json").write_text('{"separate_vocabs": true}')
    ids = {"pad_token_id": 119, "decoder_start_token_id": 119, "eos_token_id": 0, "forced_eos_token_id": 0}
    apart = {"vocab_size": 150, "decoder_vocab_size": 120, "share_encoder_decoder_embeddings": False}
    transformers.MarianMTModel(transformers.MarianConfig(**ids, **apart, **SIZE)).save_pretrained(folder)
    return folder


def test_separate_vocabularies_score_in_a_batch_and_export_their_own_tokens(two_vocabularies, tmp_path):
    pair = DualModel.from_models(two_vocabularies, two_vocabularies, **LANGUAGES)
    expected = [plain_log_p(pair.xy, *row).item() for row in PAIRS[:4]]
    assert pair.xy.score(PAIRS[:4]) == pytest.approx(expected, abs=1e-3)
    assert open_engines(pair).xy.score(PAIRS[:4]) == pytest.approx(expected, abs=1e-2)
    pair.save_pretrained(tmp_path / "pair")
    succeed("export", tmp_path / "pair", "--ctranslate2", "--output_dir", tmp_path / "plain")
    written = json.loads((tmp_path / "plain/ct2-en-de/target_vocabulary.json").read_text())
    assert written[:-1] == list(pair.xy.tokenizer.target_encoder)[:-1]


@pytest.mark.parametrize("is_moved", [False, True])
def test_an_exported_marian_never_writes_its_start_token(is_moved, published, tmp_path):
    pair = DualModel.from_model(published("opus"), **LANGUAGES)
    pad, model = pair.xy.pad, pair.forward_model
    model.final_logits_bias[0, pad] = 50
    model.lm_head.weight.data[pad] = 0.3 * is_moved
    pair.save_pretrained(tmp_path / "pair")
    succeed("export", tmp_path / "pair", "--ctranslate2", "--output_dir", tmp_path / "plain")
    assert "<pad>" not in (tmp_path / "plain/ct2-en-de/shared_vocabulary.json").read_text()
    (source,) = pair.xy.encode_sources([SHORT[0][0]])
    exported = ctranslate2.Translator(str(tmp_path / "plain/ct2-en-de"))
    (result,) = exported.translate_batch(
        [pair.xy.tokenizer.convert_ids_to_tokens(source)], beam_size=1, max_decoding_length=4
    )
    expected = model.generate(torch.tensor([source]), num_beams=1, max_new_tokens=6)[0, 1:5]
    assert result.hypotheses[0] == pair.xy.tokenizer.convert_ids_to_tokens(expected)
