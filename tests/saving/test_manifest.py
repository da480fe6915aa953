"""hf_dual replaces and deletes only the files that its manifest lists."""

from hf_dual.storage.manifest import foreign_files, recording, remove


def save(folder, text):
    with recording(folder) as scratch:
        (scratch / "part").mkdir()
        for name in ("README.md", "part/weights"):
            (scratch / name).write_text(text)


def test_an_edited_or_added_file_outlives_a_save(tmp_path):
    save(tmp_path, "first")
    assert not foreign_files(tmp_path, ["README.md", "part"])
    (tmp_path / "README.md").write_text("my card")
    (tmp_path / "part/notes").write_text("my notes")
    save(tmp_path, "second")
    names = "README.md", "README.md.orig", "part/weights", "part/notes"
    assert [(tmp_path / name).read_text() for name in names] == ["second", "my card", "second", "my notes"]


def test_removing_a_part_keeps_what_somebody_has_put_there(tmp_path):
    save(tmp_path, "first")
    (tmp_path / "part/notes").write_text("my notes")
    remove(tmp_path, ["part"])
    assert [path.name for path in (tmp_path / "part").iterdir()] == ["notes"]
