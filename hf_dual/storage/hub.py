"""Uploading a dual model to the Hub."""

import json
import logging
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from huggingface_hub import CommitInfo, CommitOperationAdd, CommitOperationDelete, HfApi
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, LocalTokenNotFoundError, RepositoryNotFoundError

from hf_dual.errors import InputError, first_line
from hf_dual.models.config import DualConfig
from hf_dual.models.loading import locate, read_config
from hf_dual.models.settings import FROZEN
from hf_dual.runtime.files import CONFIG_FILE
from hf_dual.storage import copies
from hf_dual.storage.card import PLACEHOLDER, model_card, read_card
from hf_dual.storage.manifest import files_in, foreign_files
from hf_dual.storage.names import (
    CARD_FILE,
    FIGURES_FOLDER,
    FINGERPRINTS_FILE,
    LEXICON_FILE,
    PHRASES_FOLDER,
    RESULTS_FILE,
)
from hf_dual.storage.phrases import table_files

logger = logging.getLogger(__name__)

_TABLE_VERDICT = re.compile(r", and the phrase table .*")


@dataclass(frozen=True)
class Destination:
    repo_id: str
    private: bool | None = None  # only False makes it public
    token: str | bool | None = field(default=None, repr=False)
    revision: str | None = None
    with_phrases: bool | None = None  # by default only a private copy has the phrase table

    @classmethod
    def of_training(cls, args: Any, output_dir: str | Path) -> "Destination":
        """From the `hub_*` training arguments; without an id, the repository is named after the folder."""
        name = args.hub_model_id or Path(output_dir).absolute().name
        return cls(
            name, False if args.public else args.hub_private_repo, args.hub_token, args.hub_revision, args.with_phrases
        )

    @property
    def is_private(self) -> bool:
        return self.private is not False

    @property
    def has_phrases(self) -> bool:
        return self.is_private if self.with_phrases is None else self.with_phrases

    def create(self) -> "Destination":
        """Make the repository if need be, and give its full id. A refusal is an InputError, an outage an OSError."""
        api = HfApi(token=self.token)
        try:
            if "/" in self.repo_id:
                self._check_visibility(self.repo_id)
            repo_id = api.create_repo(self.repo_id, private=self.is_private, exist_ok=True).repo_id
            if "/" not in self.repo_id:
                self._check_visibility(repo_id)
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
        if not self.is_private:
            logger.warning(copies.readable(DualConfig(has_lexicon=True), self.has_phrases))
        try:
            return self.create()
        except OSError as error:
            logger.warning(f"{error} Training goes on, and the upload will try again.")
            return None

    def upload(self, folder: Path, message: str | None, retry: str, create_pr: bool = False) -> CommitInfo:
        """Commit the model in `folder`, and nothing else there, in place of any earlier one. `retry` is the remedy.

        `upload_folder` could not put the repository's id into the card, and may spread a model over several commits.
        """
        config, api = read_config(folder), HfApi(token=self.token)
        card, figures = read_card(folder)
        tables = table_files(folder)
        has_table = config.has_phrase_table and all((folder / name).is_file() for name in tables)
        ships_table = has_table and self.has_phrases
        ships_record = config.has_fingerprints and self.has_phrases and (folder / FINGERPRINTS_FILE).is_file()
        if not self.is_private:
            logger.warning(copies.readable(config, ships_table, folder))

        files: dict[str, Path | bytes] = {name: folder / name for name in tables if ships_table}
        files |= {FINGERPRINTS_FILE: folder / FINGERPRINTS_FILE} if ships_record else {}
        # Under a card without scores, the results are those of weights that have been replaced.
        has_results = (folder / RESULTS_FILE).exists() and card != model_card(config)
        rows = copies.rows_of((folder / RESULTS_FILE).read_bytes() if has_results else None)
        if has_results:
            files[RESULTS_FILE] = folder / RESULTS_FILE if ships_table else _without_table(folder / RESULTS_FILE)
        if has_table and config.table_weights and not ships_table:
            logger.warning(f"The phrase table stays here, unless you give --with_phrases. {copies.comparison(rows)}")
        card = card and copies.card_of_copy(card, rows, ships_table)
        config.has_phrase_table, config.has_fingerprints = ships_table, ships_record
        config.table_weights = config.table_weights if ships_table else {}
        files[CONFIG_FILE] = config.to_json_string().encode()
        if config.has_lexicon:
            files[LEXICON_FILE] = folder / LEXICON_FILE
        for name in config.stored_folders:
            foreign = foreign_files(home := locate(folder, name).parent, [name])
            files |= {part: path for part, path in files_in(home, [name]).items() if part not in foreign}
        files |= {CARD_FILE: card.replace(PLACEHOLDER, self.repo_id).encode(), **figures} if card else {}
        owned = (
            RESULTS_FILE,
            LEXICON_FILE,
            FINGERPRINTS_FILE,
            FROZEN,
            *(f"{name}/" for name in (*config.directions, *config.lm_folders, FIGURES_FOLDER, PHRASES_FOLDER)),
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
                commit_message=message or "Upload the dual model",
                revision=self.revision,
                create_pr=create_pr,
            )
        except Exception as error:
            raise OSError(f"The upload to {self.repo_id} failed: {first_line(error)} {retry}") from error

    def push(self, folder: Path, message: str | None = None, created: bool = False) -> CommitInfo:
        """`create` and `upload`, for a dual model that stays on disk whatever happens."""
        flags = (
            ["--public"] * (not self.is_private)
            + ["--with_phrases"] * bool(self.with_phrases)
            + (["--revision", self.revision] if self.revision else [])
        )
        command = shlex.join(["hf-dual", "push", str(folder), self.repo_id, *flags])
        retry = f"The dual model is safe in {folder}. To retry the upload: {command}"
        try:
            destination = self if created else self.create()
        except (InputError, OSError) as error:
            raise type(error)(f"{error} {retry}") from error
        commit = destination.upload(folder, message, retry)
        logger.info(f"Pushed the dual model to {destination.repo_id}{', which is private' * self.is_private}.")
        return commit

    def _check_visibility(self, repo_id: str) -> None:
        """Creating a repository that exists succeeds, and leaves it as public or as private as it was."""
        info = _unless_absent(lambda: HfApi(token=self.token).model_info(repo_id))
        if info and info.private and not self.is_private:
            raise InputError(
                f"{repo_id} exists and is private, and its history may hold a phrase table. To publish the dual model, "
                "choose another name."
            )
        if info and info.private is False and self.is_private:
            raise InputError(
                f"{repo_id} exists and is public. Make it private on the Hub, choose another name, or to publish the "
                "model give --public (in Python, private=False)."
            )


def _without_table(path: Path) -> Path | bytes:
    """Without the rows of the phrase table, which stays behind."""
    if b'"has_phrase_table": true' not in path.read_bytes():
        return path
    results = json.loads(path.read_bytes())
    results["systems"] = [row for row in results["systems"] if not row.get("has_phrase_table")]
    results["verdicts"] = [_TABLE_VERDICT.sub(".", sentence) for sentence in results.get("verdicts", ())]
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
