"""What a subcommand hands back, to be printed as text or as JSON."""

from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tabulate import tabulate

from leafwise.errors import Refusal, printable


@dataclass(frozen=True)
class Output:
    values: dict[str, Any]
    text: str
    status: int = 0


def add_report_argument(parser: ArgumentParser, meaning: str = "also write a page") -> None:
    def html_path(text: str) -> Path:
        if Path(text).suffix.lower() not in (".html", ".htm"):  # so that a slip cannot overwrite an input
            raise Refusal(f"{text}: a report's name must end in .html")
        return Path(text)

    parser.add_argument("--report", type=html_path, metavar="FILE.html", help=meaning)


def write_report(path: Path, page: str) -> None:
    with writing(path):
        path.write_text(page, encoding="utf-8")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Refusal(f"{path}: {error.strerror or error}") from error


def table(headers: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    cells = [["" if cell is None else printable(str(cell)) for cell in row] for row in rows]
    return tabulate(cells, headers, disable_numparse=True)
