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
        model = options.open_dual_model(flags.model, flags)
        ranker = GivenWeights(flags.alpha, flags.lm_weight, flags.length_bonus).for_lists(model, flags.to)
        decoder, numbers = Decoder(model, flags.to, ranker), count(1)
        characters = options.CharacterCount(decoder.forward, decoder.reverse)
        for lines in blocks:
            lists = read_lists([(next(numbers), line) for line in lines], flags.input or "Standard input")
            for some in _batches(lists):
                characters.add((entry.source for entry in some), (text for entry in some for text in entry.candidates))
                for candidates in given_lists(
                    decoder, [entry.source for entry in some], [entry.candidates for entry in some]
                ):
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
        for entry in lists:
            batch.append(entry)
            if (size := size + len(entry.candidates)) >= _CANDIDATES:
                yield batch
                batch, size = [], 0
    except ValueError:
        yield batch
        raise
    yield batch
