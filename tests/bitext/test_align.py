import json
import random

import docx
import numpy as np
import pytest
from builders import fail, hf_dual, succeed

from hf_dual.bitext.aligner import align_documents
from hf_dual.bitext.lattice import SHAPES, Lattice
from hf_dual.data.grammar import generate_pairs

PAIRS = list(dict(generate_pairs(900, seed=3)).items())
LANGUAGES = "--source_lang", "en", "--target_lang", "de"


def aligned(*words):
    status, out, said = hf_dual("align", *words, *LANGUAGES)
    assert status == 0, said
    return [json.loads(line) for line in out.splitlines()], said


def test_beliefs_are_those_of_all_paths_counted_one_by_one():
    scores = np.random.default_rng(0).normal(size=(len(SHAPES), 5, 4))
    scores[-2:] = 0
    priors = np.linspace(0.1, 0.3, len(SHAPES))

    def paths(i, j):
        if (i, j) == (0, 0):
            yield 1.0, ()
        for shape, (a, b) in enumerate(SHAPES):
            for weight, links in paths(i - a, j - b) if a <= i and b <= j else ():
                yield weight * priors[shape] * np.exp(scores[shape, i, j]), (*links, (range(i - a, i), range(j - b, j)))

    every = list(paths(4, 3))
    links = Lattice((4, 3), [], lambda rows, columns: scores[:-1]).links(priors)
    expected = [sum(w for w, own in every if link[:2] in own) / sum(w for w, _ in every) for link in links]
    assert len(links) > 10 and [link.belief for link in links] == pytest.approx(expected, rel=1e-4)


def test_the_band_grows_in_proportion():
    nodes = [Lattice((n, n), [], lambda r, c: np.zeros((len(SHAPES) - 1, len(r), len(c)))).nodes for n in (500, 2000)]
    assert nodes[1] < 5 * nodes[0]


def test_sentences_that_were_joined_dropped_or_added_and_a_long_insertion():
    xs, ys, gold, rng = [], [], set(), random.Random(0)
    for number in range(0, 400, 2):
        (x, y), (next_x, next_y), kind = *PAIRS[number : number + 2], rng.random()
        ys += [f"Anhang {n}: {'Stichwort ' * rng.randint(1, 9)}" for n in range(150)] * (number == 200)
        i, j = len(xs), len(ys)
        xs += [x, next_x]
        ys += [f"{y} {next_y}"] if kind < 0.1 else [y] if kind < 0.2 else [y, next_y]
        gold |= {((i, i + 1), (j,))} if kind < 0.1 else {((i + n,), (j + n,)) for n in range(len(ys) - j)}
    ((*_, links),) = align_documents([xs], [ys], [(0, 0)])
    found = {(tuple(link.xs), tuple(link.ys)) for link in links}
    assert 2 * len(found & gold) / (len(found) + len(gold)) > 0.95


def test_folders_of_several_formats_are_paired_by_name_or_by_content(tmp_path, write):
    def side(number, start, end):
        return [pair[number] for pair in PAIRS[start:end]]

    for name in ("en/a", "de/a"):
        (tmp_path / name).mkdir(parents=True)
    write("en/a/news_en.md", "# " + "\n\n".join(side(0, 0, 100)))
    write("de/a/news_de.html", "".join(f"<p>{text}</p>\n" for text in side(1, 0, 100)))
    write("en/report.txt", " ".join(side(0, 100, 130)))
    made = docx.Document()
    for text in side(1, 100, 130):
        made.add_paragraph(text)
    made.save(tmp_path / "de/Bericht.docx")
    for name, lines in {
        "en/alone.txt": side(0, 200, 230),
        "de/alone.txt": side(1, 300, 330),
        "de/a.pdf": ["x"],
    }.items():
        write(name, "\n".join(lines))
    rows, said = aligned(tmp_path / "en", tmp_path / "de")
    assert [(row["en"], row["de"]) for row in rows] == PAIRS[:130] and all(0.5 < row["score"] <= 1 for row in rows)
    places = [(row["file"], row["source_lines"], row["target_lines"]) for row in (rows[2], rows[-1])]
    assert places == [("a/news_en.md", [5], [3]), ("report.txt", [1], [30])]
    assert "a.pdf is a PDF" in said and said.count("alone.txt, since no file") == 2
    both = succeed("data", f"{tmp_path / 'en'}::{tmp_path / 'de'}", *LANGUAGES)
    assert both == succeed("data", write("rows.jsonl", "\n".join(map(json.dumps, rows))))
    alone = succeed("data", tmp_path / "en", "--monolingual", "--source_lang", "en").splitlines()
    assert [json.loads(line)["en"] for line in alone] == side(0, 0, 100) + side(0, 200, 230) + side(0, 100, 130)


def test_lines_can_stay_whole_and_a_model_can_judge(pair_folder, write):
    x = write("x.txt", f"{PAIRS[0][0]} {PAIRS[1][0]}\n\n" + "\n".join(x for x, _ in PAIRS[2:12]))
    y = write("y.txt", "\n".join(y for _, y in PAIRS[:12]))
    for flags in ([], ["--model", pair_folder]):
        rows, _ = aligned(x, y, "--no_split", *flags)
        assert [(row["source_lines"], row["target_lines"]) for row in rows[:2]] == [([1], [1, 2]), ([3], [3])]
    assert "two files or two folders" in fail("align", x, x.parent, *LANGUAGES)
    assert "has no text" in fail("align", x, write("empty.txt", "\n"), *LANGUAGES)
