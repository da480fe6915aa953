"""The files of a folder of documents."""

import os
from pathlib import Path


def files_below(folder: Path) -> list[Path]:
    """In order. Folders of version control are left out, and so are the files by which an editor locks a document."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in (".git", ".hg", ".svn")]
        found += [link for name in folders if (link := Path(parent, name)).is_symlink()]  # which is not followed
        found += [Path(parent, name) for name in names if not name.startswith(("~$", ".~lock."))]
    return sorted(found)


def is_hidden(path: Path, folder: Path) -> bool:
    return any(part.startswith(".") for part in path.relative_to(folder).parts)
