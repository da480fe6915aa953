import json
import shutil
import subprocess
import sys
import threading

import pytest
from builders import ENGLISH, PAIRS, fail, hf_dual, same_weights, succeed, write_aligned

from hf_dual import DualModel
from hf_dual.decoding.decoder import translate

pytestmark = pytest.mark.slow


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_translate_gives_one_line_for_each_line(pair_folder, trained, loops_allowed):
    lines = [ENGLISH[0], "", "The dog\rsleeps\u2028now\x85.", "A </s> dog <pad>.", "  ", ENGLISH[1]]
    output = succeed("translate", pair_folder, "--to", "de", "--alpha", "0", stdin="\n".join(lines))
    read = [" ".join(line.split()) for line in lines]
    expected, output = [best.text for (best,) in translate(trained, read, "de", alpha=0.0)], output.splitlines()
    assert output[:3] + output[4:] == expected[:3] + expected[4:] and "</s>" in output[3] and "<pad>" in output[3]
    assert [bool(line) for line in output] == [True, False, True, True, False, True]


def test_n_best_is_one_json_line_for_each_line(pair_folder):
    first, blank = json_lines(
        succeed("translate", pair_folder, "--to", "de", "--n_best", "2", stdin=f"{ENGLISH[0]}\n\n")
    )
    assert len(first) == 2 and first[0]["score"] > first[1]["score"]
    assert blank == [{"translation_text": "", "log_p_y_given_x": None, "log_p_x_given_y": None, "score": None}]


def test_score_gives_one_row_for_each_pair(pair_folder, trained, tmp_path):
    pairs = [PAIRS[0], ("", "Leer."), ("dog " * 599 + "dog", "Hund"), PAIRS[1]]
    status, out, err = hf_dual("score", pair_folder, "--data", write_aligned(tmp_path / "data", pairs))
    rows = json_lines(out)
    assert status == 0 and [(row.pop("en"), row.pop("de")) for row in rows] == pairs
    entropies = [row.pop("dual_cross_entropy") for row in rows]
    assert rows[3] == pytest.approx(trained.score(PAIRS[1:2])[0], abs=1e-4)
    x, y = (len(trained.xy.tokenizer(sentence).input_ids) for sentence in PAIRS[1])
    forward, backward = -rows[3]["log_p_y_given_x"] / y, -rows[3]["log_p_x_given_y"] / x
    assert entropies[1:] == [None, None, pytest.approx(abs(forward - backward) + (forward + backward) / 2)]
    assert list(rows[3]) == ["log_p_y_given_x", "log_p_x_given_y", "log_p_x", "log_p_y", "gap"]
    assert rows[2]["gap"] is None and "1 pairs are too long" in err


def test_the_cleaner_keeps_the_true_pairs_in_order_as_data(pair_folder, tmp_path):
    true = PAIRS[:24]
    false = [("", "Leer."), *zip(ENGLISH[30:37], (y for _, y in PAIRS[40:47]), strict=True)]
    data = write_aligned(tmp_path / "noisy", [pair for n in range(8) for pair in (*true[3 * n : 3 * n + 3], false[n])])

    def kept(*flags):
        return json_lines(succeed("score", pair_folder, "--data", data, "--no_lm", *flags))

    best = kept("--keep_best", "50%")
    pairs = [(row["en"], row["de"]) for row in best]
    assert len(best) == 16 and pairs == [pair for pair in true if pair in pairs] and "gap" not in best[0]
    assert (
        best == kept("--keep_best", 16) == kept("--max_cross_entropy", max(row["dual_cross_entropy"] for row in best))
    )
    assert len(kept("--keep_best", "100%")) == 31
    (tmp_path / "clean.jsonl").write_text(succeed("score", pair_folder, "--data", data, "--keep_best", 16))
    assert [tuple(row.values()) for row in json_lines(succeed("data", tmp_path / "clean.jsonl"))] == pairs
    for wrong in ("0", "0.5", "120%", "most"):
        assert "such as 80%" in fail("score", pair_folder, "--data", data, "--keep_best", wrong)


def test_tune_stores_weights_that_do_not_lose_to_plain_beam_search(pair_folder, trained, data, tmp_path):
    folder = shutil.copytree(pair_folder, tmp_path / "pair")
    trained.config.inference_weights = {"en-de": {"alpha": 1.0, "length_bonus": -9.0}}  # which any other beats
    trained.save_pretrained(folder)
    stored = json.loads(succeed("tune", folder, "--data", data))
    assert json.loads(succeed("tune", folder, "--data", data, "--two_term")) == stored
    tuned = DualModel.from_pretrained(folder)
    assert tuned.config.inference_weights == stored != trained.config.inference_weights
    assert same_weights(tuned, trained)
    systems = json.loads(succeed("evaluate", folder, "--data", data, "--json"))["systems"]
    plain, dual = systems[0], systems[-1]
    assert len(systems) == 1 + bool(stored)
    assert all(dual["scores"][way]["bleu"] >= plain["scores"][way]["bleu"] for way in ("en-de", "de-en"))


def test_mistakes_get_one_message(pair_folder, data, tmp_path):
    assert "not into 'fr'" in fail("translate", pair_folder, "--to", "fr")
    assert "no such folder" in fail("translate", tmp_path / "nowhere", "--to", "de")
    assert "--device abacus" in fail("translate", pair_folder, "--to", "de", "--device", "abacus")
    assert "nothing" in fail("score", pair_folder, "--data", tmp_path / "nothing")
    assert "no sentence pairs" in fail("evaluate", pair_folder, "--data", write_aligned(tmp_path / "empty", []))


def test_translate_answers_each_line_before_the_next_one_is_written(pair_folder, trained):
    command = [sys.executable, "-m", "hf_dual", "translate", pair_folder, "--to", "de"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as process:
        watchdog = threading.Timer(120, process.kill)
        watchdog.start()
        for sentence in ENGLISH[:2]:
            print(sentence, file=process.stdin, flush=True)
            assert process.stdout.readline() == translate(trained, [sentence], "de")[0][0].text + "\n"
        watchdog.cancel()
    assert process.returncode == 0


def test_translate_decodes_its_input_and_keeps_the_lines_before_a_fault(pair_folder):
    text = "Der Hund läuft.\r\nDas Kind schläft."
    expected = succeed("translate", pair_folder, "--to", "en", stdin=text)
    assert succeed("translate", pair_folder, "--to", "en", stdin=text.encode("utf-16")) == expected
    assert (
        succeed("translate", pair_folder, "--to", "en", "--encoding", "cp1252", stdin=text.encode("cp1252")) == expected
    )
    status, out, err = hf_dual("translate", pair_folder, "--to", "en", stdin=text.encode() + b"\n\xff\n")
    assert (status, out) == (1, expected) and "line 3" in err and "--encoding" in err


def test_evaluate_keeps_a_pair_with_an_empty_side_and_says_so(pair_folder, tmp_path):
    data = write_aligned(tmp_path / "data", [*PAIRS[:3], ("", "Leer.")])
    _, out, err = hf_dual("evaluate", pair_folder, "--data", data, "--json", "--no_dual")
    assert json.loads(out)["pairs"] == 4 and "1 of 4 pairs have an empty side" in err
