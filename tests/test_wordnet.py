"""The examples' WordNet reader."""

import re

import pytest

import wordnet
from wordnet import Gloss, WordNetError

LINES = [
    "  1 The licence comes first, on numbered lines.  ",
    "  2   ",
    '00000100 05 n 01 cat 0 001 @ 00000200 n 0000 | a small feline; "the cat | purred"  ',
    "00000200 44 s 01 baked 0 000 | cooked in an oven  ",
]
GLOSSES = [Gloss('a small feline; "the cat | purred"', 5), Gloss("cooked in an oven", 44)]


def write(folder, text, encoding="utf-8"):
    path = folder / "data.noun"
    path.write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("\n".join(LINES) + "\n", id="plain"),
        pytest.param("\n".join(LINES), id="no final newline"),
        pytest.param("\r\n".join(LINES) + "\r\n", id="CRLF"),
        pytest.param("\r".join(LINES), id="CR"),
        pytest.param("\ufeff" + "\n".join(LINES), id="byte-order mark"),
        pytest.param("\ufeff" + "\n".join(LINES[2:]), id="byte-order mark and no licence"),
        pytest.param("\n" + "\n \n".join(LINES) + "\n\n", id="blank lines"),
        pytest.param("\n".join(line.strip() for line in LINES), id="trimmed"),
        pytest.param("\n".join(f"  {line}" for line in LINES), id="indented"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, text):
    assert wordnet.read_file(write(tmp_path, text)) == GLOSSES


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("00000300 05 n 01 dog 0 000", "found '00000300 05 n 01 dog 0 000'"),
        ("00000300 05 n 01 dog 0 000 |  ", "expected 'OFFSET CLASS"),
        ("00000300 xx n 01 dog 0 000 | a pet", "expected 'OFFSET CLASS"),
        ("00000300 45 n 01 dog 0 000 | a pet", "class 45 is not below 45"),
        ("12 inches, the rest of a wrapped gloss", "found '12 inches"),
    ],
)
def test_a_malformed_line_is_named_with_its_file_and_the_fix(tmp_path, line, fault):
    path = write(tmp_path, "\n".join([*LINES, "", line]))

    with pytest.raises(WordNetError, match=re.escape(fault)) as caught:
        wordnet.read_file(path)

    assert str(caught.value).startswith(f"{path}, line 6: ")
    assert "wordnet-base" in str(caught.value)


@pytest.mark.parametrize(("encoding", "line"), [("latin-1", 4), ("utf-16", 1)])
def test_another_encoding_is_refused_at_its_first_bad_line(tmp_path, encoding, line):
    path = write(tmp_path, "\n".join(LINES) + "in a café", encoding)

    with pytest.raises(WordNetError, match=f"line {line}: the text is not UTF-8"):
        wordnet.read_file(path)


@pytest.mark.parametrize("text", ["", "\n".join(LINES[:2])])
def test_a_file_without_glosses_is_refused(tmp_path, text):
    with pytest.raises(WordNetError, match="holds no glosses"):
        wordnet.read_file(write(tmp_path, text))


def test_the_first_missing_file_of_a_folder_is_named(tmp_path):
    write(tmp_path, "\n".join(LINES))

    with pytest.raises(WordNetError, match=r"data\.verb: cannot read it .*wordnet-base"):
        wordnet.read_glosses(tmp_path)
