import os
import shutil
from pathlib import Path

import ctranslate2
import peft
import pytest
import torch
from builders import ENGLISH, GERMAN, PAIRS, new_pair, plain_lm_log_p, succeed, tokenizer, train
from hypothesis import given, strategies
from pretrained import opus_mt

from hf_dual import DualModel, InputError
from hf_dual.decoding.decoder import translate
from hf_dual.engines import conversion
from hf_dual.engines.choice import EngineOptions, open_engines
from hf_dual.engines.exported import ExportedModel
from hf_dual.models.base import Example
from hf_dual.models.engine import TorchEngine
from hf_dual.models.fast.prefix_tree import grow_trees

pytestmark = pytest.mark.slow

CTRANSLATE2 = EngineOptions("ctranslate2")


@pytest.fixture
def conversions(monkeypatch):
    calls, convert = [], conversion.write
    monkeypatch.setattr(conversion, "write", lambda *args: calls.append(1) or convert(*args))
    return calls


def score_pairs(model, pairs, options):
    return open_engines(model, options).score(pairs)


def assert_equal_scores(pair):
    expected = score_pairs(pair, PAIRS[:5], EngineOptions("transformers"))
    assert score_pairs(pair, PAIRS[:5], CTRANSLATE2) == [pytest.approx(row, abs=1e-3) for row in expected]


@pytest.mark.parametrize(
    "rule", [{"dual": False}, {"alpha": 0.5, "lm_weight": 0.2, "length_bonus": 0.3}, {"num_beams": 1}]
)
def test_the_engines_agree(trained, rule):
    first, second = (
        [best.text for (best,) in translate(trained, GERMAN[:100], "en", engine=engine, **{"num_beams": 8} | rule)]
        for engine in ("transformers", "ctranslate2")
    )
    assert sum(map(str.__eq__, first, second)) >= 99


def test_a_search_reports_true_log_probabilities(trained, engine):
    sources = trained.xy.encode_sources(ENGLISH[:20])
    beams = open_engines(trained, engine=engine).xy.engine.search(sources, 5)
    examples = [Example(source, ids) for source, beam in zip(sources, beams, strict=True) for ids, _ in beam]
    assert [log_p for beam in beams for _, log_p in beam] == pytest.approx(
        trained.xy.score_examples(examples), abs=1e-3
    )


def test_int8_is_close_but_not_equal(trained):
    exact, rough = (score_pairs(trained, PAIRS[:20], EngineOptions(compute_type=kind)) for kind in ("float32", "int8"))
    errors = [abs(a["log_p_y_given_x"] - b["log_p_y_given_x"]) for a, b in zip(exact, rough, strict=True)]
    assert 1e-3 < sum(errors) / len(errors) < 1  # nats, of a whole sentence


def test_int8_has_the_seven_bit_weights_of_an_export(pair_folder, trained, tmp_path):
    succeed("export", pair_folder, "--ctranslate2", "--quantization", "int8", "--output_dir", tmp_path)
    found = open_engines(trained, compute_type="int8").xy.score(PAIRS[:20])
    assert found == pytest.approx(ExportedModel(tmp_path).xy.score(PAIRS[:20]), abs=0.01)


def test_a_conversion_is_renewed_when_the_weights_change(trained, conversions):
    for _ in range(2):
        assert_equal_scores(trained)
    assert len(conversions) == 2
    trained.forward_model.model.encoder.layers[0].fc1.weight.data[0] += 1
    assert_equal_scores(trained)
    assert len(conversions) == 3


def test_a_commands_conversion_is_kept_in_its_pair_alone(pair_folder, conversions, data, tmp_path):
    folder = shutil.copytree(pair_folder, tmp_path / "pair", ignore=shutil.ignore_patterns("_ctranslate2"))
    cache, scores = folder / "_ctranslate2", succeed("score", folder, "--data", data)
    assert succeed("score", folder, "--data", data) == scores and len(conversions) == 2
    assert not list(Path(os.environ["HF_HOME"]).rglob("model.bin"))
    for model in cache.glob("*/*/model.bin"):
        os.truncate(model, 1000)
    assert succeed("score", folder, "--data", data) == scores and len(conversions) == 4
    shutil.rmtree(cache)
    cache.write_text("no folder can be made here")
    assert succeed("score", folder, "--data", data) == scores
    cache.unlink()
    succeed("score", folder, "--data", data)
    new_pair().save_pretrained(folder)
    assert not cache.exists()


@pytest.mark.filterwarnings("ignore:Recommended")
def test_opus_mt_converts_also_after_fine_tuning_has_moved_its_start_embedding(tmp_path):
    there, back = opus_mt(tmp_path / "a", ENGLISH, GERMAN), opus_mt(tmp_path / "b", GERMAN, ENGLISH)
    pair = DualModel.from_models(there, back, source_lang="en", target_lang="de")
    train(pair, tmp_path, lambda_xy=0, lambda_yx=0, optim="adamw_torch", max_steps=30)
    assert pair.forward_model.lm_head.weight[-1].abs().max() > 0.01
    assert_equal_scores(pair)
    first, second = (translate(pair, ENGLISH[:8], "de", 1, engine=name) for name in ("transformers", "ctranslate2"))
    assert [best.text for (best,) in first] == [best.text for (best,) in second]


def test_auto_falls_back_and_a_demand_is_refused_with_its_reason(trained, monkeypatch):
    def check(direction, reason):
        assert isinstance(conversion.best_engine(direction, EngineOptions()), TorchEngine)
        with pytest.raises(InputError, match=reason):
            conversion.best_engine(direction, CTRANSLATE2)

    assert type(open_engines(trained).xy.engine).__name__ == "CTranslate2Engine"
    check(new_pair("gru").xy, "does not convert")
    trained.forward_model.generation_config.no_repeat_ngram_size = 2
    check(trained.xy, "no_repeat_ngram_size")
    monkeypatch.setattr(conversion, "find_spec", lambda name: None)
    check(trained.yx, r"hf-dual\[ctranslate2\]")


def test_two_threads_give_what_one_gives(arch, trained):
    pair = trained if arch == "marian" else new_pair(arch)
    options = {"num_beams": 3, "n_best": 3, "alpha": 0.5, "lm_weight": 0.1, "batch_size": 4, "engine": "transformers"}
    alone = translate(pair, ENGLISH[:12], "de", **options)
    torch.set_num_threads(2)
    try:
        assert translate(pair, ENGLISH[:12], "de", **options) == alone
        translate(pair, ENGLISH[:1], "de")
        assert torch.get_num_threads() == 2  # also once CTranslate2 is loaded
    finally:
        torch.set_num_threads(1)


LM = new_pair().lms[0]


@given(
    strategies.lists(
        strategies.lists(strategies.sampled_from(["a", "dog", "the"]), max_size=40).map(" ".join), max_size=9
    )
)
def test_shared_prefixes_change_no_score(sentences):
    assert LM.score(sentences) == pytest.approx([plain_lm_log_p(LM, text) for text in sentences], abs=1e-3)


def test_a_shared_prefix_is_in_a_tree_once():
    (tree,) = grow_trees([(5, 6, 7, 0), (5, 6, 8, 0), (5, 6, 0), (9, 0)], start=tokenizer().eos_token_id)
    assert (tree.tokens, tree.depths) == ([0, 5, 6, 7, 8, 9], [0, 1, 2, 3, 3, 1])


@pytest.mark.parametrize("family", ["nllb", "m2m100", "mbart", "mbart50", "t5", "tied-t5", "llm"])
def test_every_family_converts_with_its_adapter(family, published, tmp_path):
    config, folder = peft.LoraConfig(r=2, init_lora_weights=False), published(family)
    torch.manual_seed(0)
    pair = DualModel.from_model(folder, source_lang="en", target_lang="de", peft_config=config)
    direction, rows = pair.eval().xy, [("A dog.", "Ein Hund."), ("The cat sleeps.", "Die Katze.")]
    engine, sources = open_engines(pair, CTRANSLATE2).xy.engine, direction.encode_sources([x for x, _ in rows])
    assert engine.score(direction.encode(rows)) == pytest.approx(direction.score(rows), abs=0.01)
    with direction.generating(max_new_tokens=6):
        # Greedy, since an untrained model's beams are cut off at the limit, where the engines may choose differently.
        theirs, ours = ([beam[0].ids for beam in one.search(sources, 1)] for one in (engine, direction.engine))
        assert direction.decode(theirs) == direction.decode(ours)
        for source, beam in zip(sources, engine.search(sources, 3), strict=True):
            assert beam[0].log_p in (
                None,
                pytest.approx(direction.score_examples([Example(source, beam[0].ids)])[0], abs=0.01),
            )

    pair.save_pretrained(tmp_path)
    succeed("export", tmp_path, "--ctranslate2", "--output_dir", tmp_path / "plain")
    (example,), tokens = direction.encode(rows[:1]), direction.tokenizer.convert_ids_to_tokens
    if family == "llm":
        exported = ctranslate2.Generator(str(tmp_path / "plain/ct2-en-de"))
        (result,) = exported.score_batch([tokens(example.source + example.target)])
    else:
        exported = ctranslate2.Translator(str(tmp_path / "plain/ct2-en-de"))
        (result,) = exported.score_batch([tokens(example.source)], [tokens(direction.prompt[1:] + example.target[:-1])])
    assert sum(result.log_probs[-len(example.target) :]) == pytest.approx(direction.score(rows[:1])[0], abs=0.01)
