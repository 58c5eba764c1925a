"""Learn a machine's panel and leaf-gap constants from known-good images."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from leafwise.cli.output import Output, table


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", help="RT Images and the RT Plans that they show")
    parser.add_argument("--machine", required=True)


def execute(options: Namespace) -> Output:
    from leafwise.steps.launch import launch

    version, calibration = launch("calibrate", {"folder": options.folder, "machine": options.machine})
    rows = [
        [
            setting,
            each.images,
            f"{each.leaf_gap_mm:.2f} ± {each.leaf_gap_sigma_mm:.2f}",
            *(
                f"{shift:+.2f} ± {sigma:.2f}"
                for shift, sigma in zip(each.panel_shift_mm, each.panel_shift_sigma_mm, strict=True)
            ),
            each.output_per_mu and f"{each.output_per_mu:.4g}",
        ]
        for setting, each in calibration.items()
    ]
    text = table(["setting", "images", "leaf gap (mm)", "panel X (mm)", "panel Y (mm)", "CU per MU"], rows)
    values = {
        "name": version.name,
        "version": version.number,
        "constants": {key: asdict(each) for key, each in calibration.items()},
    }
    return Output(values, f"{text}\n\n{version} is the champion.")
