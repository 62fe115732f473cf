"""Reads the glosses (definitions) of WordNet 3, and the class that each is filed under."""

import re
from pathlib import Path
from typing import NamedTuple

DEBIAN_FOLDER = Path("/usr/share/wordnet")
FILES = ("data.noun", "data.verb", "data.adj", "data.adv")
CLASSES = 45  # The lexicographer files: noun.animal, verb.motion, ...

_ENTRY = re.compile(r"[0-9]{8}\s+(?P<label>[0-9]{2})\s+[nvasr]\s[^|]*\|\s*(?P<text>\S.*)")
_LICENCE_LINE = re.compile(r"[0-9]{1,2}(\s[^|]*)?")
_FIX = "Install Debian's wordnet-base, or name the dict folder of an unchanged WordNet 3."


class WordNetError(Exception):
    """A data file is missing or malformed."""

    def __init__(self, place: Path | str, fault: str) -> None:
        super().__init__(f"{place}: {fault}. {_FIX}")


class Gloss(NamedTuple):
    text: str
    label: int


def read_glosses(folder: Path) -> list[Gloss]:
    return [gloss for name in FILES for gloss in read_file(folder / name)]


def read_file(path: Path) -> list[Gloss]:
    glosses: list[Gloss] = []
    for number, line in enumerate(map(str.strip, _read_text(path).split("\n")), start=1):
        if not line or (not glosses and _LICENCE_LINE.fullmatch(line)):
            continue
        entry = _ENTRY.fullmatch(line)
        if entry is None:
            fault = f"expected 'OFFSET CLASS TYPE ... | GLOSS', but found {line[:60]!r}"
            raise WordNetError(f"{path}, line {number}", fault)
        label = int(entry["label"])
        if label >= CLASSES:
            raise WordNetError(f"{path}, line {number}", f"class {label} is not below {CLASSES}")
        glosses.append(Gloss(entry["text"], label))
    if not glosses:
        raise WordNetError(path, "it holds no glosses")
    return glosses


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise WordNetError(path, f"cannot read it ({error.strerror})") from error
    except UnicodeDecodeError as error:
        number = error.object.count(b"\n", 0, error.start) + 1
        raise WordNetError(f"{path}, line {number}", "the text is not UTF-8") from error
