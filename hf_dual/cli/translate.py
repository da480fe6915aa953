"""`hf-dual translate`."""

import sys
from pathlib import Path

from hf_dual.check.confidence import checker_for, records
from hf_dual.cli import options
from hf_dual.cli.flags import Translate
from hf_dual.data.text import LINE_BREAKS
from hf_dual.data.whole import MAX_FILE, read_whole, within_limit
from hf_dual.documents.formats import LINES, check_output_format, format_of
from hf_dual.errors import InputError
from hf_dual.runtime.files import CONFIG_FILE, writing_bytes
from hf_dual.storage.outputs import check_output
from hf_dual.text.doubts import warn_of_doubts
from hf_dual.text.translator import LineTranslator

_OF_THE_SEARCH = ("num_beams", "n_best", "alpha", "lm_weight", "length_bonus", "no_split", "protect")


def run(flags: Translate) -> None:
    if flags.input and (folder := Path(flags.input).expanduser()).is_dir():
        return _folder(flags, folder)
    path, output = options.paths(flags)
    if (format := format_of(path, flags.format)) == LINES:
        return _lines(flags)
    check_output_format(format, path, output)
    if flags.n_best is not None:
        raise InputError(f"A {format} file has room for one translation. Leave out --n_best, or give --format text.")
    from hf_dual.documents.translation import translated  # whose libraries lines do without

    name = str(path or "Standard input")
    data = read_whole(path) if path else within_limit(sys.stdin.buffer.read(MAX_FILE + 1), name)
    translator = _translator(flags)
    checker = checker_for(translator) if flags.confidence else None
    result, _ = translated(data, format, name, translator, flags.encoding, "translating", checker)
    if output:
        with writing_bytes(output) as file:
            file.write(result)
    elif hasattr(sys.stdout, "buffer"):
        sys.stdout.buffer.write(result)
    else:  # as in a notebook
        sys.stdout.write(result.decode())


def _translator(flags: Translate) -> LineTranslator:
    given, (glossary, memory) = {name: getattr(flags, name) for name in _OF_THE_SEARCH}, options.resources(flags)
    model = options.open_dual_model(flags.model, flags)
    return LineTranslator.open(
        model, flags.to, dual=not flags.no_dual, glossary=glossary, memory=memory or None, **given
    )


def _folder(flags: Translate, folder: Path) -> None:
    from hf_dual.documents.journal import digest
    from hf_dual.documents.mirror import Mirror, Tools

    if flags.output in (None, "-"):
        raise InputError(f"--input {folder} is a folder. Give a folder for its translation as --output.")
    if flags.format or flags.n_best:
        raise InputError("In a folder, each file's extension tells its format. Leave out --format and --n_best.")
    check_output("--output", (output := Path(flags.output).expanduser()) / "a file", [flags.model])

    def open_tools() -> Tools:
        return Tools(translator := _translator(flags), checker_for(translator) if flags.confidence else None)

    model, names = (
        Path(flags.model).expanduser(),
        ("to", "no_dual", "confidence", "encoding", "compute_type", "revision"),
    )
    parts = [*model.glob(CONFIG_FILE), *model.glob("[!_]*/model*.*"), *model.glob("[!_]*/adapter_model.*")]
    files = [
        file for path in options.resource_paths(flags) for file in (path, *sorted(path.rglob("*"))) if file.is_file()
    ]
    settings = [
        [getattr(flags, name) for name in (*names, *_OF_THE_SEARCH)],
        [digest(file) for file in files],
        [digest(part) for part in sorted(parts)] or flags.model,
    ]
    Mirror(folder, output, digest(repr(settings).encode()), flags.encoding).run(open_tools)


def _lines(flags: Translate) -> None:
    with options.line_files(flags, "translating") as (blocks, output):
        translator, done = _translator(flags), 0
        checker = checker_for(translator) if flags.confidence else None
        for lines in blocks:
            results = translator.translate(lines)
            as_json = flags.n_best is not None
            for result, record in zip(results, records(translator, results, checker, as_json), strict=True):
                print(
                    options.json_line(record) if as_json or checker else LINE_BREAKS.sub(" ", result.text), file=output
                )
            output.flush()
            warn_of_doubts(enumerate((result.doubts for result in results), start=done + 1))
            done += len(lines)
