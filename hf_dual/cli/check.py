"""`hf-dual check`."""

import logging
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import cast

from hf_dual.check.checker import DualChecker
from hf_dual.check.evidence import THRESHOLDS
from hf_dual.check.formal import Consistency
from hf_dual.check.page import CheckPage
from hf_dual.cli import options
from hf_dual.cli.flags import Check
from hf_dual.data.mixing import chunks
from hf_dual.data.request import SentencePair
from hf_dual.errors import InputError
from hf_dual.evaluation.swapped import refuse_swapped_sides
from hf_dual.runtime.files import writing_text
from hf_dual.runtime.progress import progress_bar
from hf_dual.storage.outputs import check_output

logger = logging.getLogger(__name__)


def run(flags: Check) -> None:
    model = options.open_dual_model(flags.model, flags)
    direction, _ = model.translators(flags.to)
    checker = DualChecker(model, flags.to, glossary=options.resources(flags)[0])
    languages = direction.source_lang, direction.target_lang
    corpus = options.open_data(flags, languages, keeps_columns=True, is_for_review=True)
    if flags.html:
        check_output(
            "--html",
            Path(flags.html).expanduser(),
            [flags.model],
            [*corpus.paths, *options.resource_paths(flags)],
        )
    if (total := corpus.check()) == 0:
        raise InputError(f"{corpus.name} holds no sentence pairs.")
    consistency = None if corpus.read_mixed else Consistency(cast(Iterable[SentencePair], corpus))
    page = CheckPage(Path(corpus.name).name, languages, lambda: checker.thresholds or THRESHOLDS)
    characters = options.CharacterCount(*model.translators(flags.to))
    html = writing_text(Path(flags.html).expanduser()) if flags.html else nullcontext()
    with html as file, progress_bar("checking", total=total, unit="pair") as bar:
        for rows in chunks(corpus, 512):
            pairs = cast(list[SentencePair], rows)
            characters.add(*zip(*pairs, strict=True))
            if not page.total:
                refuse_swapped_sides(model, direction.oriented(pairs), corpus.name)
            for row, finding in zip(rows, checker.findings(pairs, consistency), strict=True):
                print(options.json_line(options.record(languages, row, finding.as_json())))
                page.add(finding, getattr(row, "line", 0))
            bar.update(len(rows))
        if file:
            page.write(file)
    characters.warn()
    counts = ", ".join(f"{count:,} {flag}" for flag, count in page.flags.most_common())
    logger.info(f"Flagged {page.flagged:,} of {page.total:,} lines{': ' * bool(counts)}{counts}.")
