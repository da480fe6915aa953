"""Write each direction as a plain transformers folder, with its adapter merged, that loads without hf_dual or peft."""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from hf_dual.inference.export import export
from hf_dual.models.opening import DTYPES
from hf_dual.models.pair import DualModel

logger = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("pair", metavar="PAIR", help="A folder that a run wrote, or a Hub id.")
    parser.add_argument("--output_dir", metavar="DIR", required=True, help="It gets a folder for each direction.")
    parser.add_argument("--revision", help="A branch, tag or commit of a pair on the Hub.")
    parser.add_argument("--dtype", choices=DTYPES, default="float32", help="Half precision rounds the merged weights.")
    parser.add_argument("--ctranslate2", action="store_true", help="Also write CTranslate2 folders, as DIR/ct2-en-de.")


def run(arguments: Namespace) -> None:
    pair = DualModel.from_pretrained(arguments.pair, revision=arguments.revision, dtype="float32")
    folders = export(pair, Path(arguments.output_dir).expanduser(), arguments.dtype, arguments.ctranslate2)
    logger.info(f"Wrote {', '.join(map(str, folders))}. The README.md of a direction shows how to use it.")
