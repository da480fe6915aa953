"""`hf-dual push`."""

from hf_dual.cli.flags import Push
from hf_dual.dual_model.model import DualModel
from hf_dual.models.loading import find_model
from hf_dual.storage.hub import Destination


def run(flags: Push) -> None:
    folder = find_model(flags.model)
    DualModel.from_pretrained(folder)  # a damaged model must not replace a good one
    destination = Destination(flags.repo_id, not flags.public, revision=flags.revision, with_phrases=flags.with_phrases)
    print(destination.push(folder).commit_url)
