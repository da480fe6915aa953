"""Bringing the card and the report of a finished run up to date with the flags that change nothing else."""

from huggingface_hub import ModelCard

from hf_dual.errors import InputError
from hf_dual.evaluation.systems import evaluate_pair
from hf_dual.models.pair import DualModel
from hf_dual.reporting.report import with_changes
from hf_dual.runtime.processes import on_main_process
from hf_dual.saving.card import CARD_FILE, REPORT_FILE, read_card
from hf_dual.saving.files import replacing
from hf_dual.saving.loading import read_config
from hf_dual.saving.names import CONFIG_FILE
from hf_dual.saving.ownership import document_digests, edited_documents
from hf_dual.stages.run import Run


def refresh_documents(run: Run) -> None:
    """What somebody has added to the card stays."""
    folder, state, shown = run.output_dir, run.state, run.stages.report_sentences
    texts = on_main_process(lambda: _card_and_config(run))
    edited = on_main_process(lambda: [path.name for path in edited_documents(folder)])
    if shown != state.record.report_sentences and (folder / REPORT_FILE).exists():
        if REPORT_FILE in edited:
            raise InputError(
                f"{folder / REPORT_FILE} has been edited, and --report_sentences would replace it. Move it."
            )
        pair = DualModel.from_pretrained(folder).to(run.arguments.device)
        rows = evaluate_pair("the pair", pair, run.corpora.test or run.corpora.validation, engine=run.engine)
        texts[REPORT_FILE] = with_changes((folder / REPORT_FILE).read_text(encoding="utf-8"), rows, shown) + "\n"

    def write() -> None:
        with replacing(folder) as scratch:
            for name, text in texts.items():
                (scratch / name).write_text(text, encoding="utf-8")
            digests = {name: digest for name, digest in document_digests(scratch).items() if name not in edited}
            state.write(scratch, documents=state.record.documents | digests, report_sentences=shown)

    if texts:
        on_main_process(write)


def _card_and_config(run: Run) -> dict[str, str]:
    """The new text of those of the two that change."""
    config, (card, _), texts = read_config(run.output_dir), read_card(run.output_dir), {}
    if run.flags.model.license and config.licenses != [run.flags.model.license]:
        config.licenses, config.license_details = [run.flags.model.license], {}
        texts[CONFIG_FILE] = config.to_json_string()
        if card:
            parsed = ModelCard(card, ignore_metadata_errors=True)
            parsed.data["license"] = run.flags.model.license
            parsed.data["license_name"] = parsed.data["license_link"] = None
            card = str(parsed)
    if card and card != (run.output_dir / CARD_FILE).read_text("utf-8", "replace"):
        texts[CARD_FILE] = card
    return texts
