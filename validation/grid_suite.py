"""What must hold of the paper's full grid before anything trains on it."""

import numpy as np
import pandas as pd
from great_expectations import expectations as gxe

from leafwise.leaf_errors.classes import CLASS_COUNT, NO_ERROR
from leafwise.leaf_errors.grid import Grid
from leafwise.leaf_errors.roi import ROI_COLUMNS, ROI_ROWS
from leafwise.leaf_errors.splits import SPLITS
from leafwise.validation.runner import Suite, run_suites


def validate(grid: Grid, split_unit: str, external_hashes: list[str]) -> pd.DataFrame:
    return run_suites([_samples(grid), _balance(grid.table), _plans(grid.table, split_unit, external_hashes)])


def _samples(grid: Grid) -> Suite:
    """One row per sample, with its ROI reduced to the few numbers that the expectations need."""
    table = grid.table[["label", "split"]].copy()
    for name, rois, rows in (("planned", grid.planned, grid.rows), ("delivered", grid.delivered, slice(None))):
        pixels = rois.reshape(len(rois), -1)
        table[f"{name}_shape"] = str(rois.shape[1:])
        table[f"{name}_finite"] = np.isfinite(pixels.sum(axis=1))[rows]
        table[f"{name}_least_mu"] = pixels.min(axis=1)[rows]
    table["unchanged_without_error"] = [
        label != NO_ERROR or np.array_equal(grid.planned[row], roi)
        for label, row, roi in zip(grid.labels, grid.rows, grid.delivered, strict=True)
    ]
    shape = str((ROI_ROWS, ROI_COLUMNS))
    expectations = {
        "every sample has a class": gxe.ExpectColumnValuesToNotBeNull(column="label"),
        "every class is one of the 121": gxe.ExpectColumnValuesToBeInSet(
            column="label", value_set=list(range(CLASS_COUNT))
        ),
        "every sample has a split": gxe.ExpectColumnValuesToNotBeNull(column="split"),
        "the splits are train, validation and test": gxe.ExpectColumnDistinctValuesToEqualSet(
            column="split", value_set=list(SPLITS)
        ),
        "class (0, 0) leaves the image unchanged": gxe.ExpectColumnValuesToBeInSet(
            column="unchanged_without_error", value_set=[True]
        ),
    }
    for name in ("planned", "delivered"):
        expectations |= {
            f"{name} ROIs are 3 by 400": gxe.ExpectColumnValuesToBeInSet(column=f"{name}_shape", value_set=[shape]),
            f"{name} ROIs are finite": gxe.ExpectColumnValuesToBeInSet(column=f"{name}_finite", value_set=[True]),
            f"{name} ROIs are not negative": gxe.ExpectColumnValuesToBeBetween(column=f"{name}_least_mu", min_value=0),
        }
    return Suite("samples", table, expectations)


def _balance(samples: pd.DataFrame) -> Suite:
    counts = pd.crosstab([samples["leaf"], samples["split"]], samples["label"])
    groups = pd.MultiIndex.from_product([samples["leaf"].unique(), SPLITS])
    counts = counts.reindex(index=groups, columns=range(CLASS_COUNT), fill_value=0).to_numpy()
    return Suite(
        "leaves in each split",
        pd.DataFrame({"rarest": counts.min(axis=1), "commonest": counts.max(axis=1)}),
        {
            "each leaf has all 121 classes in each split": gxe.ExpectColumnValuesToBeBetween(
                column="rarest", min_value=1
            ),
            "each leaf's classes are equally common in each split": gxe.ExpectColumnPairValuesToBeEqual(
                column_A="rarest", column_B="commonest"
            ),
        },
    )


def _plans(samples: pd.DataFrame, split_unit: str, external_hashes: list[str]) -> Suite:
    table = samples.assign(
        splits_of_plan=samples.groupby("plan")["split"].transform("nunique"),
        splits_of_patient=samples.groupby("patient")["split"].transform("nunique"),
        external=samples["plan"].isin(external_hashes),
    ).drop_duplicates("plan")
    expectations: dict[str, gxe.Expectation] = {
        "no plan is also in an external cohort": gxe.ExpectColumnValuesToBeInSet(column="external", value_set=[False])
    }
    if split_unit == "patient":  # the paper's split by sample shares every plan, by design
        for unit in ("plan", "patient"):
            expectations[f"no {unit} is in two splits"] = gxe.ExpectColumnValuesToBeBetween(
                column=f"splits_of_{unit}", max_value=1
            )
    return Suite("plans", table, expectations)
