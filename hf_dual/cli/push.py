"""`hf-dual push`."""

from argparse import Namespace

from hf_dual.models.pair import DualModel
from hf_dual.saving.hub import Destination
from hf_dual.saving.loading import find_pair


def run(arguments: Namespace) -> None:
    folder = find_pair(arguments.pair)
    DualModel.from_pretrained(folder)  # a damaged pair must not replace a good one
    options = {"revision": arguments.revision, "with_phrases": arguments.with_phrases}
    print(Destination(arguments.repo_id, not arguments.public, **options).push(folder).commit_url)
