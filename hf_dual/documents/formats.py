"""The formats' names, and the extensions by which they are known."""

from pathlib import Path

from hf_dual.data.formats.aligned import uncompressed_name
from hf_dual.errors import InputError

LINES = "text"
_EXTENSIONS = {
    LINES: "txt",
    "markdown": "md markdown mdown mkd mdx",
    "html": "html htm xhtml",
    "po": "po pot",
    "xliff": "xlf xliff sdlxliff mqxliff",
    "json": "json arb",
    "srt": "srt",
    "vtt": "vtt",
    "docx": "docx",
}
FORMATS = {extension: name for name, own in _EXTENSIONS.items() for extension in (name, *own.split())}
_UNSUPPORTED = {
    "a PDF": "pdf",
    "a text document of another kind": "doc docm dot dotx odt rtf pages epub idml indd",
    "a spreadsheet": "xls xlsx ods csv",
    "a presentation": "ppt pptx odp",
    "XML of another kind": "xml tmx tbx svg resx dita ttml",
    "markup of another kind": "tex rst adoc ipynb",
    "a data file of another kind": "yaml yml toml jsonl properties strings xcstrings parquet",
    "subtitles of another kind": "ass ssa sbv",
    "an archive or a picture": "zip tar png jpg jpeg gif",
}


def format_of(path: Path | None, given: str | None = None) -> str:
    """A file with an unknown extension, such as train.en, is lines of text."""
    if given is not None:
        if given.lower() not in FORMATS:
            raise InputError(f"The format {given} is not supported. Choose one of {', '.join(_EXTENSIONS)}.")
        return FORMATS[given.lower()]
    extension = _extension(path)
    for kind, own in _UNSUPPORTED.items():
        if extension in own.split():
            raise InputError(
                f"{path} is {kind} (.{extension}), which is not supported. Convert it to one of "
                f"{', '.join(_EXTENSIONS)}, or give --format text if it is plain lines."
            )
    return FORMATS.get(extension, LINES)


def check_output_format(format: str, path: Path | None, output: Path | None, is_json: bool = False) -> None:
    """A translation is of its input's kind, so it must not get the extension of another kind."""
    wanted = _extension(output)
    is_known = wanted in FORMATS or any(wanted in own.split() for own in _UNSUPPORTED.values())
    fits = (
        FORMATS.get(wanted) in (format, LINES) or wanted == _extension(path) or (is_json and wanted.startswith("json"))
    )
    if is_known and not fits:
        kind = "JSON Lines" if is_json else "plain lines of text" if format == LINES else f"{format} too"
        raise InputError(
            f"The translation of {path or 'standard input'} is {kind}, and not .{wanted}. Choose another name for it."
        )


def _extension(path: Path | None) -> str:
    return Path(uncompressed_name(path)).suffix[1:].lower() if path else ""
