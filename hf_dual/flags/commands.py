"""The commands that use a pair, and their flags."""

from argparse import ArgumentParser
from dataclasses import fields

from hf_dual import __version__
from hf_dual.data.request import ReaderSettings
from hf_dual.flags.parser import Once, truth
from hf_dual.flags.training import METRICS_HELP

ENGINES, COMPUTE_TYPES = ("auto", "transformers", "ctranslate2"), ("float32", "int8")
DTYPES, DEVICE_MAPS = ("float32", "bfloat16", "float16"), ("auto", "balanced", "sequential")

# Their flags are in `recipes`.
PROGRAMS = {
    "dsl": ("hf_dual.recipes.dsl", "Train a pair on translated sentences."),
    "semi": ("hf_dual.recipes.semi", "Improve a pair with monolingual text."),
    "assemble": ("hf_dual.cli.assemble", "Make a pair from existing models, with no data and no training."),
}
DATA_HELP = (
    "Line-aligned files by their prefix or as SOURCE_FILE::TARGET_FILE; a table, JSON, PO or XML file; a data set."
)
_ALPHA_HELP = "Rank by A·log P(y|x) + (1−A)·log P(x|y)."


def main_parser() -> ArgumentParser:
    """A command is a function here that adds its flags, and the `run` of the module of the same name."""
    parser = ArgumentParser(prog="hf-dual", description="Dual learning for machine translation.")
    parser.add_argument("--version", action="version", version=f"hf-dual {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (_, description) in PROGRAMS.items():
        commands.add_parser(name, help=description)
    for add in COMMANDS:
        add(commands.add_parser(add.__name__, help=add.__doc__, description=add.__doc__, allow_abbrev=False))
    return parser


def translate(parser: ArgumentParser) -> None:
    """Translate a document, or lines of text with one output line for each."""
    _add_pair(parser)
    parser.add_argument("--to", required=True, metavar="LANG", help="The language to translate into.")
    _add_decoding(parser)
    parser.add_argument("--n_best", type=int, metavar="N", help="Print each line's N best, with scores, as JSON.")
    parser.add_argument("--no_split", action="store_true", help="Translate each line as one sentence.")
    parser.add_argument("--protect", metavar="REGEX", action="append", help="Further text to keep. May be repeated.")
    _add_glossary(parser)
    _add_memory(parser)
    about = "Check each translation: lines come as JSON, and PO and XLIFF get notes."
    parser.add_argument("--confidence", action="store_true", help=about)
    about = "text, markdown, html, po, xliff, json, srt, vtt or docx. By default the input's extension tells."
    parser.add_argument("--format", metavar="F", action=Once, help=about)
    _add_files(parser)


def check(parser: ArgumentParser) -> None:
    """Find what is made up, left out or changed in any translations, and print it as JSON Lines."""
    _add_pair(parser)
    parser.add_argument("--to", required=True, metavar="LANG", help="The language of the translations.")
    parser.add_argument("--html", metavar="FILE", action=Once, help="Also write a page with the worst lines first.")
    _add_glossary(parser)
    _add_data(parser, split="test")


def rerank(parser: ArgumentParser) -> None:
    """Choose among the "candidates" for the "source" of each JSON line, one output line for each."""
    _add_pair(parser)
    parser.add_argument("--to", required=True, metavar="LANG", help="The language of the candidates.")
    parser.add_argument("--alpha", type=float, metavar="A", help=_ALPHA_HELP)
    _add_further_weights(parser)
    parser.add_argument("--n_best", type=int, metavar="N", help="Print each line's N best, with scores, as JSON.")
    _add_files(parser)


def score(parser: ArgumentParser) -> None:
    """Print each pair's log-probabilities, duality gap and dual cross-entropy as JSON Lines, or only the best pairs."""
    _add_pair(parser)
    _add_data(parser, split="train")
    parser.add_argument("--no_lm", action="store_true", help="Leave out log_p_x, log_p_y and gap, and save their time.")
    parser.add_argument(
        "--keep_best", metavar="N", help="Print only the N pairs, or N%%, of lowest dual cross-entropy."
    )
    parser.add_argument("--max_cross_entropy", type=float, metavar="H", help="Print only pairs with at most this one.")


def evaluate(parser: ArgumentParser) -> None:
    """Score pairs, and other systems' output, and test each row against the first."""
    _add_pair(parser, nargs="+")
    _add_data(parser, split="test")
    _add_decoding(parser, several_alphas=True)
    parser.add_argument("--to", metavar="LANG", help="Score only the direction into this language.")
    about = "Another system's translations into --to, a line for each pair of DATA."
    parser.add_argument("--system", metavar="FILE", nargs="+", action="extend", help=about)
    parser.add_argument("--metrics", metavar="NAME", nargs="+", action="extend", help=METRICS_HELP)
    parser.add_argument("--save_translations", metavar="DIR", action=Once, help="Keep what was scored, as text files.")
    parser.add_argument("--json", action="store_true", help="Print JSON, not a table.")


def tune(parser: ArgumentParser) -> None:
    """Choose the weights of dual inference on validation data, and store them in the pair."""
    _add_pair(parser)
    either = parser.add_mutually_exclusive_group(required=True)
    either.add_argument("--data", metavar="DATA", action=Once, help=DATA_HELP)
    about = 'Tune for rerank, on its JSON Lines with a "reference" in each.'
    either.add_argument("--candidates", metavar="FILE", action=Once, help=about)
    parser.add_argument("--to", metavar="LANG", help="The language of the candidates.")
    parser.add_argument("--two_term", action="store_true", help="Tune α and β alone, with no LM or length term.")
    parser.add_argument("--metrics", metavar="NAME", nargs="+", action="extend", help=METRICS_HELP)
    _add_reader(parser, split="validation")


def export(parser: ArgumentParser) -> None:
    """Write each direction as a plain transformers folder, with any adapter merged, that loads without hf_dual."""
    parser.add_argument("pair", metavar="PAIR", help="A folder that a run wrote, or a Hub id.")
    parser.add_argument("--output_dir", metavar="DIR", required=True, help="It gets a folder for each direction.")
    parser.add_argument("--revision", help="A branch, tag or commit of a pair on the Hub.")
    parser.add_argument("--dtype", choices=DTYPES, default="float32", help="Half precision rounds the merged weights.")
    parser.add_argument("--ctranslate2", action="store_true", help="Also make DIR a pair that needs no torch.")
    parser.add_argument("--quantization", choices=["int8"], help="Of that pair's weights, for a quarter of the size.")
    about = "Give that pair the phrase table too, which quotes your training text."
    parser.add_argument("--with_phrases", action="store_true", help=about)


def serve(parser: ArgumentParser) -> None:
    """Offer pairs in a browser, and to other programs by LibreTranslate's HTTP API."""
    _add_pair(parser, nargs="+")
    parser.add_argument("--host", default="127.0.0.1", help="Any but the loopback address needs a key.")
    parser.add_argument("--port", type=int, default=5000, help="0 takes a free one.")
    _add_glossary(parser)
    _add_memory(parser)
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--api_key", metavar="KEY", help="What clients must send. By default $HF_DUAL_API_KEY.")
    either.add_argument("--no_api_key", action="store_true", help="Serve anyone who can reach --host.")
    about = "A site whose scripts may call the server, such as https://cat.example.org. May be repeated."
    parser.add_argument("--allow_origin", metavar="URL", action="append", help=about)
    parser.add_argument("--char_limit", type=int, default=10_000, metavar="N", help="Most characters of one text.")
    parser.add_argument("--file_limit", type=int, default=20, metavar="MB", help="Of one document.")
    parser.add_argument("--queue_limit", type=int, default=128, metavar="N", help="Most requests at work or waiting.")
    parser.add_argument("--num_beams", type=int, metavar="K", help="The beam size. By default the pair's own.")


def push(parser: ArgumentParser) -> None:
    """Upload a saved pair to the Hub."""
    parser.add_argument("pair", metavar="PAIR", help="A folder that a run wrote.")
    parser.add_argument("repo_id", metavar="REPO", help="Such as user/pair. It is made if it does not exist.")
    either = parser.add_mutually_exclusive_group()
    either.add_argument(
        "--private", action="store_true", help="The default: the repository is made private, or must be."
    )
    either.add_argument("--public", action="store_true", help="Let anyone download the pair, and read its words.")
    about = "Upload the phrase table, which quotes your training text. By default only a private push has it."
    parser.add_argument("--with_phrases", type=truth, nargs="?", const=True, metavar="BOOL", help=about)
    parser.add_argument("--revision", help="The branch, which is made if it does not exist. By default main.")


def data(parser: ArgumentParser) -> None:
    """Print a corpus as JSON Lines: as it is read, or with --filter as a run would train on it."""
    parser.add_argument("data", metavar="DATA", nargs="+", help=DATA_HELP)
    parser.add_argument("--source_lang", metavar="LANG", help="By default en, if DATA names that language.")
    parser.add_argument("--target_lang", metavar="LANG", help="By default de, likewise.")
    parser.add_argument("--monolingual", action="store_true", help="Read text in --source_lang alone.")
    _add_reader(parser, split="train")
    group = parser.add_argument_group("the training filters, as in a recipe")
    group.add_argument("--filter", action="store_true", help="Print only the rows that pass them.")
    group.add_argument("--max_words", type=int, metavar="N", help="By default 50; 0 keeps all.")
    group.add_argument("--max_length_ratio", type=float, metavar="R", help="By default 3; 0 keeps all.")
    group.add_argument("--deduplicate", action="store_true", default=None, help="Keep only one of each row.")


COMMANDS = (translate, serve, check, rerank, score, evaluate, tune, export, push, data)


def _add_pair(parser: ArgumentParser, nargs: str | None = None) -> None:
    parser.add_argument("pair", metavar="PAIR", nargs=nargs, help="A folder that a run wrote, or a Hub id.")
    parser.add_argument("--revision", help="A branch, tag or commit of a pair on the Hub.")
    parser.add_argument("--device", help="Such as cpu, cuda:1 or mps. By default a CUDA GPU, if there is one.")
    parser.add_argument("--device_map", choices=DEVICE_MAPS, help="Spread each model over the GPUs.")
    parser.add_argument("--dtype", choices=DTYPES, help="Of the models' weights. By default as they were saved.")
    parser.add_argument("--engine", choices=ENGINES, default="auto", help="auto: CTranslate2 on a CPU, where it can.")
    parser.add_argument("--compute_type", choices=COMPUTE_TYPES, default="float32", help="int8 needs CTranslate2.")
    parser.add_argument("--batch_size", type=int, help="Most sentences in one batch. Lower it to use less memory.")
    parser.add_argument("--no_fast_paths", action="store_true", help="Run no tuned code: the same results, but later.")


def _add_glossary(parser: ArgumentParser) -> None:
    parser.add_argument("--glossary", metavar="FILE", action=Once, help="Terms to use: two columns, or TBX.")


def _add_memory(parser: ArgumentParser) -> None:
    about = "Translations to reuse. May be repeated, with the latest last."
    parser.add_argument("--memory", metavar="DATA", action="append", help=about)


def _add_decoding(parser: ArgumentParser, several_alphas: bool = False) -> None:
    parser.add_argument("--num_beams", type=int, metavar="K", help="The beam size. By default the pair's own.")
    either = parser.add_mutually_exclusive_group()
    about = _ALPHA_HELP + " Repeat it for a row each." * several_alphas
    either.add_argument("--alpha", type=float, metavar="A", action="append" if several_alphas else "store", help=about)
    either.add_argument("--no_dual", action="store_true", help="Plain beam search, not the pair's tuned weights.")
    _add_further_weights(parser)


def _add_further_weights(parser: ArgumentParser) -> None:
    parser.add_argument("--lm_weight", type=float, metavar="W", help="Add W·log P(y), from the language model.")
    parser.add_argument("--length_bonus", type=float, metavar="B", help="Add B for each character of y.")


def _add_files(parser: ArgumentParser) -> None:
    parser.add_argument("--input", metavar="FILE", action=Once, help="Read this file, not standard input.")
    parser.add_argument("--output", metavar="FILE", action=Once, help="Write this file, once the work is complete.")
    parser.add_argument("--encoding", help="Of the input, unless it has a byte-order mark: UTF-8.")


def _add_data(parser: ArgumentParser, split: str) -> None:
    parser.add_argument("--data", metavar="DATA", required=True, action=Once, help=DATA_HELP)
    _add_reader(parser, split)


def _add_reader(parser: ArgumentParser, split: str) -> None:
    group = parser.add_argument_group("reading DATA")
    group.add_argument("--split", default=split, action=Once, help="The split of a data set to read.")
    for setting in fields(ReaderSettings):
        group.add_argument(f"--{setting.name}", **setting.metadata)
