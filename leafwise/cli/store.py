"""Back up the store, or mend its paths after it was moved."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from leafwise.cli.output import Output
from leafwise.cli.tracking import require_store
from leafwise.errors import Refusal, printable
from leafwise.registry.store import local_database


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("action", choices=["backup", "relink"])
    parser.add_argument("folder", type=Path, nargs="?", help="a new folder for the backup")


def execute(options: Namespace) -> Output:
    if (options.action == "backup") != bool(options.folder):
        raise Refusal("backup takes a folder, and relink takes none")
    require_store()
    from leafwise.registry.relocation import back_up, relink

    if (database := local_database()) is None:
        raise Refusal("this store is not a local SQLite file; stop its server, and copy its database and its artifacts")
    if options.action == "relink":
        moved = relink(database)
        return Output({"relinked": moved}, "The store now uses the files beside it." if moved else "Nothing had moved.")
    back_up(database, options.folder)
    return Output({"backup": str(options.folder)}, printable(f"{options.folder} is a working copy of the store."))
