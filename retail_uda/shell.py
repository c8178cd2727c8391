"""Commands as the user's own shell reads them."""

import re
import shlex
import sys
from collections.abc import Iterable


def shell_line(words: Iterable[str]) -> str:
    """The words as a line to paste. On Windows that is for PowerShell and, with ordinary names, for cmd too."""
    return " ".join(map(_for_windows if sys.platform == "win32" else shlex.quote, words))


def split_words(line: str) -> list[str]:
    """On Windows a backslash belongs to a path, and escapes nothing."""
    return shlex.split(line.replace("\\", "\\\\") if sys.platform == "win32" else line)


def _for_windows(word: str) -> str:
    if re.fullmatch(r"[\w\-.:/\\]+", word):
        return word
    if re.search(r'[$`"“”„]|\\$', word):  # Within double quotes, these would not stay text.
        return "'" + re.sub("(['\u2018-\u201b])", r"\1\1", word) + "'"
    return f'"{word}"'
