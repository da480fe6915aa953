"""`hf-dual rerank`."""

from collections.abc import Iterator, Sequence
from itertools import count

from hf_dual.cli import options
from hf_dual.cli.flags import Rerank
from hf_dual.data.text import LINE_BREAKS
from hf_dual.decoding.decoder import Decoder
from hf_dual.decoding.lists import CandidateList, read_lists
from hf_dual.decoding.ranker import GivenWeights
from hf_dual.decoding.reranker import given_lists

_CANDIDATES = 4096  # that are scored together


def run(flags: Rerank) -> None:
    with options.line_files(flags, "reranking") as (blocks, output):
        pair = options.open_dual_model(flags.model, flags)
        ranker = GivenWeights(flags.alpha, flags.lm_weight, flags.length_bonus).for_lists(pair, flags.to)
        decoder, numbers = Decoder(pair, flags.to, ranker), count(1)
        characters = options.CharacterCount(decoder.forward, decoder.reverse)
        for lines in blocks:
            lists = read_lists([(next(numbers), line) for line in lines], flags.input or "Standard input")
            for some in _batches(lists):
                characters.add((one.source for one in some), (text for one in some for text in one.candidates))
                for candidates in given_lists(decoder, [one.source for one in some], [one.candidates for one in some]):
                    ranked = ranker.ranked(candidates)[: flags.n_best or 1]
                    if flags.n_best:
                        print(options.json_line(list(map(ranker.record, ranked))), file=output)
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
