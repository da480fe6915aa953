"""`hf-dual align`."""

from functools import partial
from pathlib import Path

from hf_dual.bitext.document_corpus import align_files
from hf_dual.bitext.judge import mutual_information
from hf_dual.cli import options
from hf_dual.cli.flags import Align
from hf_dual.data.request import known_codec
from hf_dual.errors import InputError


def run(flags: Align) -> None:
    languages, judge = (flags.source_lang, flags.target_lang), None
    if flags.source_lang == flags.target_lang:
        raise InputError(f"--source_lang and --target_lang are both {flags.source_lang}.")
    if flags.model:
        model = options.open_dual_model(flags.model, flags)
        (there, _), (back, _) = model.translators(flags.target_lang), model.translators(flags.source_lang)
        judge = partial(mutual_information, there, back)
    paths = [Path(name).expanduser() for name in (flags.source, flags.target)]
    for found in align_files(
        paths, languages, flags.encoding and known_codec(flags.encoding), not flags.no_split, judge
    ):
        details = found._asdict()
        print(options.json_line(dict(zip(languages, details.pop("pair"), strict=True)) | details))
