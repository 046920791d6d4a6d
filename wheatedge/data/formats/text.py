"""Text files, and the wording for a fault in one."""

from pathlib import Path

from wheatedge.errors import WheatedgeError


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise bad_line(path, line, "this is not UTF-8 text; save the file as UTF-8") from error


def bad_line(path: Path, line: int, fault: str) -> WheatedgeError:
    return WheatedgeError(f"{path}, line {line}: {fault}.")


def quote(value: object) -> str:
    """A user's value, short enough for a one-line message."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
