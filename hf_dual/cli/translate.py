"""`hf-dual translate`."""

from argparse import Namespace

from hf_dual.cli import options
from hf_dual.data.text import LINE_BREAKS
from hf_dual.decoding.rules import hypothesis_record
from hf_dual.text.translator import LineTranslator


def run(arguments: Namespace) -> None:
    with options.line_files(arguments, "translating") as (blocks, output):
        names = "num_beams", "engine", "compute_type", "n_best", "batch_size"
        search = {name: getattr(arguments, name) for name in names} | options.rule(arguments)
        pair = options.load_pair(arguments.pair, arguments)
        translator = LineTranslator(pair, arguments.to, not arguments.no_split, arguments.protect or (), **search)
        for lines in blocks:
            for ranked in translator.translate(lines):
                if arguments.n_best is None:
                    print(LINE_BREAKS.sub(" ", ranked[0].text), file=output)
                else:
                    records = [hypothesis_record(hypothesis, translator.weights) for hypothesis in ranked]
                    print(options.json_line(records), file=output)
            output.flush()
    translator.warn_of_loops()
