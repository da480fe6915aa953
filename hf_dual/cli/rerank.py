"""`hf-dual rerank`."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from itertools import count

from hf_dual.cli import options
from hf_dual.data.text import LINE_BREAKS
from hf_dual.decoding.lists import CandidateList, read_lists
from hf_dual.decoding.reranker import CandidateScorer
from hf_dual.decoding.rules import Hypothesis, choose_list_weights, hypothesis_record, rank, with_fragments_marked
from hf_dual.errors import require

_CANDIDATES = 4096  # that are scored together


def run(arguments: Namespace) -> None:
    require(arguments, "n_best", "at least 1", "--")
    with options.line_files(arguments, "reranking") as (blocks, output):
        pair = options.open_pair(arguments.pair, arguments)
        weights = choose_list_weights(pair, arguments.to, arguments.alpha, arguments.lm_weight, arguments.length_bonus)
        scorer, numbers = CandidateScorer(pair, arguments.to, options.engine(arguments)), count(1)
        characters = options.CharacterCount(scorer.forward, scorer.reverse)
        for lines in blocks:
            lists = read_lists([(next(numbers), line) for line in lines], arguments.input or "Standard input")
            for some in _batches(lists):
                characters.add((one.source for one in some), (text for one in some for text in one.candidates))
                beams = [[Hypothesis(text, beam_rank=n) for n, text in enumerate(one.candidates, 1)] for one in some]
                for beam in scorer.complete([one.source for one in some], beams, with_lm=weights.lm_weight > 0):
                    marked = with_fragments_marked(beam) if arguments.alpha is None else beam
                    ranked = rank(marked, weights)[: arguments.n_best or 1]
                    if arguments.n_best:
                        print(options.json_line([hypothesis_record(one, weights) for one in ranked]), file=output)
                    else:
                        print(LINE_BREAKS.sub(" ", ranked[0].text) if ranked else "", file=output)
            output.flush()
    characters.warn()


def _batches(lists: Iterator[CandidateList]) -> Iterator[Sequence[CandidateList]]:
    """The lists before a malformed one are given before its error is raised."""
    batch, size = [], 0
    try:
        for one in lists:
            batch.append(one)
            if (size := size + len(one.candidates)) >= _CANDIDATES:
                yield batch
                batch, size = [], 0
    except ValueError:
        yield batch
        raise
    yield batch
