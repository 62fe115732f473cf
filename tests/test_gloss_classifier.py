"""The main example, on a tiny made-up WordNet."""

import re
import subprocess
import sys

import numpy as np

import gloss_classifier
import wordnet


def run_example(*arguments):
    command = [sys.executable, gloss_classifier.__file__, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def write_wordnet(folder, glosses_per_file):
    """Each file is one class, given away by one word among a random number of others."""
    rng = np.random.default_rng(0)
    for label, name in enumerate(wordnet.FILES):
        lines = []
        for offset in range(glosses_per_file):
            words = [f"filler{i}" for i in rng.integers(10, size=rng.integers(6))]
            words.insert(rng.integers(len(words) + 1), f"clue{label}")
            lines.append(f"{offset:08} {label:02} n 01 word 0 000 | {' '.join(words)}\n")
        (folder / name).write_text("".join(lines))


def test_the_example_learns_and_reports_its_figures(tmp_path):
    write_wordnet(tmp_path, glosses_per_file=100)

    result = run_example("--wordnet", tmp_path, "--epochs", 20)

    assert result.returncode == 0, result.stderr
    assert "400 glosses: 360 to train on, 40 held out" in result.stdout
    assert float(re.search(r"accuracy: ([\d.]+)%", result.stdout)[1]) >= 95
    assert re.search(r"Speed: [1-9][\d,]* tokens a second", result.stdout)
    # Lengths are uniform from 1 to 6, so about 1 - 3.5 / 6 of a padded batch is padding.
    assert 38 <= int(re.search(r"(\d+)% of a padded batch", result.stdout)[1]) <= 46


def test_missing_data_ends_the_example_with_a_message_and_no_traceback(tmp_path):
    result = run_example("--wordnet", tmp_path)

    assert result.returncode == 1
    assert result.stderr.startswith(f"{tmp_path / 'data.noun'}: cannot read it")


def test_held_out_glosses_shape_neither_the_training_set_nor_the_vocabulary():
    glosses = [wordnet.Gloss(f"common only{i}", i) for i in range(40)]

    training, held_out = gloss_classifier.split_and_encode(glosses)

    assert sorted(sample.label for sample in training + held_out) == list(range(40))
    assert [sample.words.tolist() for sample in held_out] == [[1, 0]] * 4
    assert all(0 not in sample.words.tolist() for sample in training)
