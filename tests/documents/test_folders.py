import pytest
from builders import contents, fail, hf_dual
from stand_ins import marked, writing

SITE = {
    "index.md": "# The dog\n\nSee [the cat](a/cat.md#the-cat).\n",
    "a/cat.md": "# The cat\n",
    "a/b/en.json": '{"a": "A bird"}',
    "package.json": '{"name": "my site"}',
    "style.css": "a { color: red }",
    "logo.png.gz": "\0\1",
    ".git/HEAD": "ref",
}


@pytest.fixture
def site(tmp_path, pair_folder):
    for name, text in SITE.items():
        (path := tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def run(*flags, output="site/de"):
        with writing(marked) as read:
            command = (
                "translate",
                pair_folder,
                "--to",
                "de",
                "--input",
                tmp_path / "site",
                "--output",
                tmp_path / output,
            )
            status, _, said = hf_dual(*command, *flags)
        return status, sorted(read), said

    return run


def test_a_tree_is_mirrored_and_then_only_what_changed(site, tmp_path, write):
    out = tmp_path / "site/de"
    assert site()[:2] == (0, ["A bird", "See the cat.", "The cat", "The dog"])
    found = {path.relative_to(out).as_posix(): data.decode() for path, data in contents(out).items()}
    assert found.pop(".hf-dual.jsonl") and found == {
        "index.md": "# Theö dogö\n\nSeeö [theö catö](a/cat.md#the-cat).\n",
        "a/cat.md": '# <a id="the-cat"></a>Theö catö\n',
        "a/b/en.json": '{"a": "Aö birdö"}',
    } | {name: SITE[name] for name in ("package.json", "style.css", "logo.png.gz")}
    assert site()[:2] == (0, [])

    for name, text in {
        "index.md": "New",
        "a/cat.md": "Other",
        "de/a/cat.md": "Meins",
        "x.txt": "X y",
        "de/x.txt": "!",
    }.items():
        write(f"site/{name}", text)
    (out / "style.css").unlink()
    status, read, said = site()
    assert (status, read) == (0, ["New"]) and "2 kept as edited" in said and (out / "style.css").exists()
    assert [(out / name).read_text() for name in ("index.md", "a/cat.md", "x.txt")] == ["Newö", "Meins", "!"]
    assert site("--glossary", write("g.tsv", "en\tde\nfish\tFisch\n"))[1] == ["A bird", "New"]
    assert site(output="fr")[0] == 0 and not (tmp_path / "fr/de").exists()


def test_a_file_that_fails_is_named_and_the_rest_goes_on(site, tmp_path, write):
    write("site/a/broken.json", '{"a": ')
    status, read, said = site()
    assert status == 1 and len(read) == 4 and "a/broken.json failed" in said and "1 of 7 files failed" in said
    write("site/a/broken.json", '{"a": "Whole"}')
    assert site()[:2] == (0, ["Whole"])
    before = contents(tmp_path / "site")
    assert site(output="site")[0] == site(output=".")[0] == 1 and contents(tmp_path / "site") == before


def test_mistakes_show_before_the_work(pair_folder, tmp_path, write, monkeypatch):
    command = "translate", pair_folder, "--to", "de", "--input", write("a.md", "A dog.")
    write("b.md", "Mine").chmod(0o444)
    with writing(marked) as read:
        assert "read-only" in fail(*command, "--output", tmp_path / "b.md")
        assert "cannot be written" in fail(*command, "--output", tmp_path / "b.md/c.md")
        assert "has no translation" in fail(*command, "--memory", write("m.tsv", "en\tde\n"))
    assert read == []
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs/mine").mkdir(parents=True)
    assert fail("translate", "runs/mien", "--to", "de").endswith("Did you mean runs/mine?\n")
