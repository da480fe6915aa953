"""Bringing the card and the report of a finished run up to date with the flags that change nothing else."""

from huggingface_hub import ModelCard

from hf_dual.dual_model.model import DualModel
from hf_dual.engines.choice import open_engines
from hf_dual.errors import InputError
from hf_dual.evaluation.systems import evaluate_model
from hf_dual.models.loading import read_config
from hf_dual.reporting.report import with_changes
from hf_dual.runtime.files import CONFIG_FILE, replacing
from hf_dual.runtime.processes import on_main_process
from hf_dual.stages.run import Run
from hf_dual.storage.card import read_card
from hf_dual.storage.manifest import foreign_files, recording
from hf_dual.storage.names import CARD_FILE, REPORT_FILE


def refresh_documents(run: Run) -> None:
    """What somebody has added to the card stays."""
    folder, state, shown = run.output_dir, run.state, run.stages.report_sentences
    texts = on_main_process(lambda: _card_and_config(run))
    edited = on_main_process(lambda: foreign_files(folder, [CARD_FILE, REPORT_FILE]))
    if shown != state.record.report_sentences and (report := folder / REPORT_FILE).exists():
        if REPORT_FILE in edited:
            raise InputError(f"{report} has been edited, and --report_sentences would replace it. Move it.")
        model = open_engines(DualModel.from_pretrained(folder).to(run.arguments.device), run.engine)
        rows = evaluate_model("the model", model, run.corpora.test or run.corpora.validation)
        texts[REPORT_FILE] = with_changes(report.read_text(encoding="utf-8"), rows, shown) + "\n"

    def write() -> None:
        for name, text in texts.items():
            with (replacing if name in edited else recording)(folder) as scratch:  # an edited card stays its author's
                (scratch / name).write_text(text, encoding="utf-8")

    if texts:
        on_main_process(write)
        state.update(report_sentences=shown)


def _card_and_config(run: Run) -> dict[str, str]:
    """The new text of those of the two that change."""
    config, (card, _), texts = read_config(run.output_dir), read_card(run.output_dir), {}
    if run.plan.model.license and config.licenses != [run.plan.model.license]:
        config.licenses, config.license_details = [run.plan.model.license], {}
        texts[CONFIG_FILE] = config.to_json_string()
        if card:
            parsed = ModelCard(card, ignore_metadata_errors=True)
            parsed.data["license"] = run.plan.model.license
            parsed.data["license_name"] = parsed.data["license_link"] = None
            card = str(parsed)
    if card and card != (run.output_dir / CARD_FILE).read_text("utf-8", "replace"):
        texts[CARD_FILE] = card
    return texts
