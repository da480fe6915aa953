"""`hf-dual evaluate`."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from hf_dual.cli import options
from hf_dual.cli.flags import Evaluate
from hf_dual.data.loading import evaluation_pairs
from hf_dual.data.shifts import first_shift
from hf_dual.data.text import LINE_BREAKS, read_lines
from hf_dual.decoding.ranker import GivenWeights
from hf_dual.engines.choice import open_engines
from hf_dual.errors import InputError
from hf_dual.evaluation.metrics import Output, load_metrics
from hf_dual.evaluation.significance import compare
from hf_dual.evaluation.swapped import refuse_swapped_sides
from hf_dual.evaluation.systems import System, evaluate_model
from hf_dual.reporting.table import format_table
from hf_dual.runtime.files import writing_text
from hf_dual.storage.outputs import check_output


def run(flags: Evaluate) -> None:
    if flags.system and not flags.to:
        raise InputError("--system needs --to, the language of its lines.")
    load_metrics(flags.metrics)  # a wrong one is reported before any work
    models = [(name, open_engines(options.load_dual_model(name, flags), options.engine(flags))) for name in flags.model]
    first_name, first = models[0]
    for name, model in models:
        if sorted(model.config.languages) != sorted(first.config.languages):
            raise InputError(
                f"{name} is {model.config.directions[0]} but {first_name} is {first.config.directions[0]}."
            )
    texts = evaluation_pairs(corpus := options.open_data(flags, first.config.languages))
    others = []
    for name in flags.system or ():
        direction, _ = first.translators(str(flags.to))
        lines = [line.strip() for line in read_lines(Path(name).expanduser(), flags.encoding)]
        if len(lines) != len(texts):
            raise InputError(f"{name} has {len(lines):,} lines, but {flags.data} has {len(texts):,} pairs.")
        sources, references = map(list, zip(*direction.oriented(texts), strict=True))
        if finding := first_shift(zip(references, lines, strict=True), f"{corpus.name} and {name}"):
            raise InputError(finding)
        others.append(System(name, {direction.label: Output(direction.target_lang, sources, references, lines)}))
    if flags.save_translations:
        (folder := Path(flags.save_translations).expanduser()).mkdir(parents=True, exist_ok=True)
    alphas: Sequence[float | None] = flags.alpha or [None]
    weights = [GivenWeights(alpha, flags.lm_weight, flags.length_bonus, not flags.no_dual) for alpha in alphas]
    systems = []
    for name, model in models:
        oriented = texts if model.config.languages == first.config.languages else [(y, x) for x, y in texts]
        refuse_swapped_sides(model, oriented, flags.data)
        systems += evaluate_model(name, model, oriented, weights=weights, num_beams=flags.num_beams, tgt_lang=flags.to)
    if flags.save_translations:
        inputs = [*corpus.paths, *(Path(name).expanduser() for name in flags.system or ())]
        _save(systems + others, folder, flags.model, inputs)
    comparison = compare(systems + others, systems[0], flags.metrics)
    if flags.json:
        print(json.dumps({"pairs": len(texts), **comparison.as_json()}, indent=2))
    else:
        print(format_table(comparison))


def _save(systems: Sequence[System], folder: Path, models: list[str], inputs: list[Path]) -> None:
    """A file for each row and direction, such as 2-mine-dual-inference.en-de.txt."""
    files: dict[Path, list[str]] = {}
    for row, system in enumerate(systems, start=1):
        name = re.sub(r"[^\w.]+", "-", Path(system.name).name).strip("-.")[:60]
        files |= {folder / f"{row}-{name}.{way}.txt": output.translations for way, output in system.outputs.items()}
    for path in files:
        check_output("--save_translations", path, models, inputs)
    for path, translations in files.items():
        with writing_text(path) as file:
            file.writelines(LINE_BREAKS.sub(" ", text) + "\n" for text in translations)
