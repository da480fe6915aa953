"""`hf-dual translate`."""

import sys
from argparse import Namespace

from hf_dual.check.confidence import checker_for, records
from hf_dual.cli import options
from hf_dual.data.text import LINE_BREAKS
from hf_dual.data.whole import MAX_FILE, read_whole, within_limit
from hf_dual.documents.formats import LINES, check_output_format, format_of
from hf_dual.errors import InputError
from hf_dual.saving.files import writing_bytes
from hf_dual.text.doubts import warn_of_doubts
from hf_dual.text.translator import LineTranslator


def run(arguments: Namespace) -> None:
    path, output = options.paths(arguments)
    if (format := format_of(path, arguments.format)) == LINES:
        return _lines(arguments)
    check_output_format(format, path, output)
    if arguments.n_best is not None:
        raise InputError(f"A {format} file has room for one translation. Leave out --n_best, or give --format text.")
    from hf_dual.documents.translation import translated  # whose libraries lines do without

    name = str(path or "Standard input")
    data = read_whole(path) if path else within_limit(sys.stdin.buffer.read(MAX_FILE + 1), name)
    translator = _translator(arguments)
    checker = checker_for(translator) if arguments.confidence else None
    result, _ = translated(data, format, name, translator, arguments.encoding, "translating", checker)
    if output:
        with writing_bytes(output) as file:
            file.write(result)
    elif hasattr(sys.stdout, "buffer"):
        sys.stdout.buffer.write(result)
    else:  # as in a notebook
        sys.stdout.write(result.decode())


def _translator(arguments: Namespace) -> LineTranslator:
    names = "num_beams", "engine", "compute_type", "n_best", "batch_size"
    search = {name: getattr(arguments, name) for name in names} | options.rule(arguments)
    search |= {"glossary": arguments.glossary, "memory": arguments.memory}
    pair = options.open_pair(arguments.pair, arguments)
    return LineTranslator(pair, arguments.to, not arguments.no_split, arguments.protect or (), **search)


def _lines(arguments: Namespace) -> None:
    with options.line_files(arguments, "translating") as (blocks, output):
        translator, done = _translator(arguments), 0
        checker = checker_for(translator) if arguments.confidence else None
        for lines in blocks:
            results = translator.translate(lines)
            as_json = arguments.n_best is not None
            for result, record in zip(results, records(translator, results, checker, as_json), strict=True):
                print(
                    options.json_line(record) if as_json or checker else LINE_BREAKS.sub(" ", result.text), file=output
                )
            output.flush()
            warn_of_doubts(enumerate((result.doubts for result in results), start=done + 1))
            done += len(lines)
