import pytest
import torch
from builders import ENGLISH, new_pair, plain_log_p

from hf_dual import DualLogitsProcessor, DualModel, DualReranker, InputError

SOURCES = ENGLISH[:4]


def generate(pair, processors=(), sources=SOURCES, **options):
    inputs = pair.xy.tokenizer(sources, padding=True, return_tensors="pt")
    options |= {"max_length": 40, "return_dict_in_generate": True, "output_scores": True}
    return pair.forward_model.generate(**inputs, logits_processor=list(processors), **options)


@pytest.fixture
def mixed(trained):
    """A trained forward model, with a reverse model and LMs that have other vocabularies."""
    other = new_pair("gru", sizes=(600, 400, 300, 500))
    parts = [(scorer.model.eval(), scorer.tokenizer) for scorer in (trained.xy, *other.scorers[1:])]
    return DualModel.from_models(*parts[:2], source_lang="en", target_lang="de", source_lm=parts[2], target_lm=parts[3])


@pytest.mark.parametrize("num_beams", [1, 4])
def test_zero_weight_changes_nothing(trained, num_beams):
    plain = generate(trained, num_beams=num_beams)
    same = generate(trained, [DualLogitsProcessor(trained, SOURCES, "de", alpha=1.0)], num_beams=num_beams)
    assert torch.equal(plain.sequences, same.sequences) and all(map(torch.equal, plain.scores, same.scores))


@pytest.mark.parametrize("which", ["trained", "mixed"])
def test_a_finished_beam_has_the_rerankers_score(which, request):
    pair, weights = request.getfixturevalue(which), {"alpha": 0.7, "lm_weight": 0.05, "length_bonus": 0.1}
    processor = DualLogitsProcessor(pair, SOURCES, "de", **weights, top_k=4)
    for _ in range(2):  # it can be used again
        output = generate(pair, [processor], num_beams=3, length_penalty=0.0)
        texts = pair.xy.tokenizer.batch_decode(output.sequences, skip_special_tokens=True)
        ranked = DualReranker(pair, "de", **weights).rerank(SOURCES, [[text] for text in texts])
        assert output.sequences_scores.tolist() == pytest.approx([best.score for (best,) in ranked], abs=1e-3)


def test_the_first_step_by_hand(mixed):
    logits = torch.randn(2, 600, generator=torch.Generator().manual_seed(0))
    start = torch.full((2, 1), mixed.xy.prompt[0])
    scores = DualLogitsProcessor(mixed, SOURCES[:2], "de", alpha=0.25, top_k=3)(start, logits)
    for source, row, own in zip(SOURCES, scores, logits.log_softmax(-1), strict=False):
        assert set(row.isfinite().nonzero().flatten().tolist()) == set(own.topk(3).indices.tolist())
        token = own.argmax()
        reverse = plain_log_p(mixed.yx, mixed.xy.tokenizer.decode(token).strip(), source)
        assert row[token].item() == pytest.approx((0.25 * own[token] + 0.75 * reverse).item(), abs=1e-3)


def test_greedy_search_works_and_a_wrong_batch_is_refused(trained):
    def texts(sources):
        output = generate(trained, [DualLogitsProcessor(trained, sources, "de", 0.5, top_k=4)], sources)
        return trained.xy.tokenizer.batch_decode(output.sequences, skip_special_tokens=True)

    assert texts(SOURCES) == [texts([source])[0] for source in SOURCES]
    with pytest.raises(InputError, match="has 3 sources"):
        generate(trained, [DualLogitsProcessor(trained, SOURCES[:3], "de")])


def test_by_default_only_endings_are_judged_and_the_winners_are_better_by_the_rerankers_rule(trained):
    sources, reranker = ENGLISH[:40], DualReranker(trained, "de")

    def total(processors):
        output = generate(trained, processors, sources, num_beams=5, length_penalty=0.0)
        texts = trained.xy.tokenizer.batch_decode(output.sequences, skip_special_tokens=True)
        return sum(best.score for (best,) in reranker.rerank(sources, [[text] for text in texts]))

    processor = DualLogitsProcessor(trained, sources, "de")
    assert total([processor]) == total([processor]) > total([]) + 1
    logits = torch.randn(80, 600, generator=torch.Generator().manual_seed(0))
    logits[0, trained.xy.eos] = 20
    changed = processor(torch.full((80, 3), 50), logits) != logits
    assert changed.nonzero().tolist() in ([], [[0, trained.xy.eos]])
