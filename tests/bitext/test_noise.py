import random
from itertools import pairwise

import pytest

from hf_dual.bitext import noise
from hf_dual.data import mixing
from hf_dual.data.grammar import generate_pairs

CLEAN = generate_pairs(1200, seed=4)
OTHERS = generate_pairs(601, seed=5)
WRONG = [(x, y) for (x, _), (_, y) in pairwise(OTHERS)]


@pytest.mark.parametrize("kind", ["list", "spooled", "remote"])
def test_mismatched_rows_go_part_by_part_and_the_worst_come_first(kind, monkeypatch):
    monkeypatch.setattr(noise, "_MOST_ROWS", 800)
    rows = CLEAN + WRONG
    kept, worst = noise.without_mismatches(rows if kind == "list" else mixing.spool(rows), is_remote=kind == "remote")
    kept = set(mixing.shuffled(kept, "any"))
    assert len(kept & set(WRONG)) < 0.1 * len(WRONG) and len(set(CLEAN) - kept) < 0.03 * len(CLEAN)
    assert worst == sorted(worst) and {own.pair for own in worst[:50]} <= set(WRONG)


def test_a_clean_corpus_stays_whole_and_so_does_one_whose_words_tell_nothing():
    rng = random.Random(0)
    unrelated = [tuple(" ".join(f"{side}{rng.randrange(900)}" for _ in range(8)) for side in "xy") for _ in range(600)]
    for rows in (CLEAN, CLEAN[:100] + WRONG[:50], unrelated):
        assert noise.without_mismatches(rows) == (rows, [])
