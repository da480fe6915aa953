"""Upload a saved pair to the Hub."""

from argparse import ArgumentParser, Namespace

from hf_dual.models.pair import DualModel
from hf_dual.models.saving.hub import Destination
from hf_dual.models.storage import find_pair


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("pair", metavar="PAIR", help="A folder that a run wrote.")
    parser.add_argument("repo_id", metavar="REPO", help="Such as user/pair. It is made if it does not exist.")
    parser.add_argument("--private", action="store_true", default=None, help="Make the repository private.")
    parser.add_argument("--revision", help="The branch, which is made if it does not exist. By default main.")


def run(arguments: Namespace) -> None:
    folder = find_pair(arguments.pair)
    DualModel.from_pretrained(folder)  # a damaged pair must not replace a good one
    print(Destination(arguments.repo_id, arguments.private, revision=arguments.revision).push(folder).commit_url)
