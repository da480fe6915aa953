"""Uploading a pair to the Hub."""

import json
import logging
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from huggingface_hub import CommitInfo, CommitOperationAdd, CommitOperationDelete, HfApi
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, LocalTokenNotFoundError, RepositoryNotFoundError

from hf_dual.errors import InputError, first_line
from hf_dual.models.settings import FROZEN
from hf_dual.saving.card import CARD_FILE, FIGURES_FOLDER, PLACEHOLDER, RESULTS_FILE, model_card, read_card
from hf_dual.saving.loading import locate, read_config
from hf_dual.saving.names import CONFIG_FILE, LEXICON_FILE
from hf_dual.saving.ownership import MODEL_FILE

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Destination:
    repo_id: str
    private: bool | None = None
    token: str | bool | None = field(default=None, repr=False)
    revision: str | None = None

    @classmethod
    def of_training(cls, args: Any, output_dir: str | Path) -> "Destination":
        """From the `hub_*` training arguments; without an id, the repository is named after the folder."""
        name = args.hub_model_id or Path(output_dir).absolute().name
        return cls(name, args.hub_private_repo, args.hub_token, args.hub_revision)

    def create(self) -> "Destination":
        """Make the repository if need be, and give its full id. A refusal is an InputError, an outage an OSError."""
        api = HfApi(token=self.token)
        try:
            if self.private and "/" in self.repo_id:
                self._check_private(self.repo_id)
            repo_id = api.create_repo(self.repo_id, private=self.private, exist_ok=True).repo_id
            if self.private and "/" not in self.repo_id:
                self._check_private(repo_id)
        except InputError:
            raise
        except Exception as error:  # the HTTP client's errors have no common base
            message = f"Cannot create the Hub repository {self.repo_id}: {first_line(error)}"
            if _status(error) in (401, 403) or isinstance(error, HFValidationError | LocalTokenNotFoundError):
                remedy = "Check the name, and give a token that may write to it (`hf auth login`, or HF_TOKEN)."
                raise InputError(f"{message} {remedy}") from error
            raise OSError(f"{message} Check the connection, and try again.") from error
        return replace(self, repo_id=repo_id)

    def reserve(self) -> "Destination | None":
        """`create`, before a training: a refusal stops that, but an outage gives None and lets it go on."""
        try:
            return self.create()
        except OSError as error:
            logger.warning(f"{error} Training goes on, and the upload will try again.")
            return None

    def upload(self, folder: Path, message: str | None, retry: str, create_pr: bool = False) -> CommitInfo:
        """Commit the pair in `folder`, and nothing else there, in place of any earlier one. `retry` is the remedy.

        `upload_folder` could not put the repository's id into the card, and may spread a pair over several commits.
        """
        config, api = read_config(folder), HfApi(token=self.token)
        card, figures = read_card(folder)
        files: dict[str, Path | bytes] = {CONFIG_FILE: folder / CONFIG_FILE}
        # Under a card without scores, the results are those of weights that have been replaced.
        if (folder / RESULTS_FILE).exists() and card != model_card(config):
            files[RESULTS_FILE] = _shipped_results(folder / RESULTS_FILE)
        if config.has_lexicon:
            files[LEXICON_FILE] = folder / LEXICON_FILE
        for name in config.stored_folders:
            files |= {f"{name}/{p.name}": p for p in locate(folder, name).iterdir() if MODEL_FILE.fullmatch(p.name)}
        files |= {CARD_FILE: card.replace(PLACEHOLDER, self.repo_id).encode(), **figures} if card else {}
        owned = (
            RESULTS_FILE,
            LEXICON_FILE,
            FROZEN,
            *(f"{name}/" for name in (*config.directions, *config.lm_folders, FIGURES_FOLDER)),
        )
        try:
            if self.revision not in (None, "main") and not str(self.revision).startswith("refs/pr/"):
                _unless_absent(lambda: api.create_branch(self.repo_id, branch=str(self.revision), exist_ok=True))
            there = _unless_absent(lambda: api.list_repo_files(self.repo_id, revision=self.revision)) or []
            operations: list[Any] = [
                *(CommitOperationDelete(name) for name in there if name.startswith(owned) and name not in files),
                *(CommitOperationAdd(name, content) for name, content in files.items()),
            ]
            return api.create_commit(
                self.repo_id,
                operations,
                commit_message=message or "Upload the pair",
                revision=self.revision,
                create_pr=create_pr,
            )
        except Exception as error:
            raise OSError(f"The upload to {self.repo_id} failed: {first_line(error)} {retry}") from error

    def push(self, folder: Path, message: str | None = None, created: bool = False) -> CommitInfo:
        """`create` and `upload`, for a pair that stays on disk whatever happens."""
        flags = ["--private"] * bool(self.private) + (["--revision", self.revision] if self.revision else [])
        command = shlex.join(["hf-dual", "push", str(folder), self.repo_id, *flags])
        retry = f"The pair is safe in {folder}. To retry the upload: {command}"
        try:
            destination = self if created else self.create()
        except (InputError, OSError) as error:
            raise type(error)(f"{error} {retry}") from error
        commit = destination.upload(folder, message, retry)
        logger.info(f"Pushed the pair to {destination.repo_id}.")
        if read_config(folder).table_weights:
            logger.info("Its phrase table quotes your text, so it stayed here. The card has the scores without it.")
        return commit

    def _check_private(self, repo_id: str) -> None:
        """Creating a private repository that exists as a public one succeeds, and leaves it public."""
        info = _unless_absent(lambda: HfApi(token=self.token).model_info(repo_id))
        if info and info.private is False:
            raise InputError(f"{repo_id} exists and is public. Make it private on the Hub, or choose another name.")


def _shipped_results(path: Path) -> Path | bytes:
    """Without the rows of the phrase table, which stays behind."""
    if b'"has_phrase_table": true' not in path.read_bytes():
        return path
    results = json.loads(path.read_bytes())
    results["systems"] = [row for row in results["systems"] if not row.get("has_phrase_table")]
    return (json.dumps(results, indent=2) + "\n").encode()


def _status(error: Exception) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _unless_absent(request: Callable[[], Any]) -> Any:
    """None if the repository, or any commit in it, does not exist yet. If that matters, the commit will say so."""
    try:
        return request()
    except HfHubHTTPError as error:
        if _status(error) != 404 and not isinstance(error, RepositoryNotFoundError):
            raise
        return None
