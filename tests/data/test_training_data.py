from collections import Counter
from itertools import islice

import pytest
from hypothesis import given, strategies

from hf_dual.data import grammar_words
from hf_dual.data.batching import Batcher, token_batches
from hf_dual.data.filters import RowFilter, count_words
from hf_dual.data.grammar import generate_pairs, noun_phrase
from hf_dual.data.holdout import hold_out


@given(strategies.lists(strategies.integers(1, 60)), strategies.integers(1, 200), strategies.integers(1, 9))
def test_batches_hold_every_row_once_within_the_budget(lengths, max_tokens, max_rows):
    batches = token_batches(lengths, max_tokens, max_rows)
    assert sorted(index for batch in batches for index in batch) == list(range(len(lengths)))
    for batch in batches:
        assert len(batch) <= max_rows
        assert len(batch) == 1 or len(batch) * max(lengths[index] for index in batch) <= max_tokens


def test_training_batches_have_little_padding_and_depend_on_the_seed_alone():
    def batches(seed):
        rows = [1 + index % 40 for index in range(4000)]
        return list(
            islice(Batcher(rows, lambda rows: [([0] * n,) for n in rows], lambda e: [len(e[0])], 500, seed=seed), 99)
        )

    lengths = [[len(ids) for (ids,) in batch] for batch in batches(1)]
    assert sum(map(sum, lengths)) > 0.97 * sum(len(batch) * max(batch) for batch in lengths)
    assert lengths != sorted(lengths)
    assert batches(1) == batches(1) != batches(2)


def test_held_out_pairs_share_no_sentence_with_training():
    pairs = [(f"Sentence {n // 2}", f"Satz {(n + 1) // 2}") for n in range(200)]
    pairs += [(x.upper(), y.replace(" ", "  ")) for x, y in pairs]
    held, rest = hold_out(pairs, 10)
    sentences = [{" ".join(s.lower().split()) for pair in part for s in pair} for part in (held, rest)]
    assert len(held) == 10 and len(rest) >= 400 - 10 * 6 and sentences[0].isdisjoint(sentences[1])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Der Hund  schläft.", 3),
        ("", 0),
        ("我们今天学习。", 3),
        ("我用 Python 写代码", 3.5),
        ("สวัสดีครับ", 2),
        ("개가 잔다.", 2),
    ],
)
def test_counting_words(text, words):
    assert count_words(text) == words


def test_filters_count_what_they_drop():
    kept = [("Yes.", "Ja, das stimmt so."), ("w " * 50, "w " * 50), ("w " * 40, "字" * 100)]
    bad = [("", "Leer."), ("w " * 51, "w " * 50), ("w " * 40, "字" * 102), ("Yes.", "w " * 10)]
    dropped = Counter()
    assert list(RowFilter().apply(kept + bad, dropped)) == kept
    assert [(reason.split(" (")[0], count) for reason, count in dropped.items()] == [
        ("with an empty side", 1),
        ("with more than 50 words", 2),
        ("with a length ratio above 3", 1),
    ]


@pytest.mark.parametrize(
    ("noun", "case", "determiner", "plural", "expected"),
    [
        ("Hund", "nom", "a", False, ("an old dog", "ein alter Hund")),
        ("Hund", "acc", "the", False, ("the old dog", "den alten Hund")),
        ("Katze", "dat", "my", False, ("my old cat", "meiner alten Katze")),
        ("Kind", "acc", "a", False, ("an old child", "ein altes Kind")),
        ("Kind", "dat", "the", True, ("the old children", "den alten Kindern")),
    ],
)
def test_the_grammar_declines(noun, case, determiner, plural, expected):
    entry = next(entry for entry in grammar_words.BEINGS if entry.german == noun)
    assert noun_phrase(entry, case, determiner, plural, ["old", "alt"]) == expected


def test_the_generated_corpus_is_seeded_everyday_and_ambiguous():
    pairs = generate_pairs(6000)
    assert pairs == generate_pairs(6000) != generate_pairs(6000, seed=1)
    assert ("The dog sleeps.", "Der Hund schläft.") in pairs
    assert len(set(pairs)) == 6000 > max(len({x for x, _ in pairs}), len({y for _, y in pairs}))
    assert any(y.endswith(", weil er schläft.") or y.endswith(", wenn er schläft.") for _, y in generate_pairs(30_000))
