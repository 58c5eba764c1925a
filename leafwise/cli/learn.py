"""Learn how a machine delivers, from a folder tree of plans and their logs."""

from argparse import ArgumentParser, Namespace

from leafwise.cli.output import Output, table


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", help="RT Plans with their DynaLogs, trajectory logs or delivered plans")
    parser.add_argument("--machine", required=True)


def execute(options: Namespace) -> Output:
    from leafwise.steps.launch import launch

    version, trained = launch("learn", {"folder": options.folder, "machine": options.machine})
    errors_mm = {
        name.removesuffix("_mae_mm"): value
        for name, value in trained.metrics.items()
        if name.endswith("_mae_mm") and name != "test_mae_mm"
    }
    rows = [
        [name, f"{mae_mm:.3f}", "chosen" * (name == version.tags["model"])]
        for name, mae_mm in sorted(errors_mm.items(), key=lambda each: -each[1])
    ]
    text = (
        f"{table(['model', 'moving leaves, held out: MAE (mm)', ''], rows)}\n\n{version}, "
        f"{version.tags['decision']}: {version.tags['reason']}."
    )
    values = {"name": version.name, "version": version.number, "aliases": version.aliases, "mae_mm": errors_mm}
    return Output(values | {name: version.tags[name] for name in ("model", "basis", "decision", "reason")}, text)
