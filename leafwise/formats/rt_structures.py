"""Reading a DICOM RT Structure Set."""

from pathlib import Path

import numpy as np

from leafwise.errors import Refusal
from leafwise.formats.dicom import decimals, open_dicom
from leafwise.types import Array, Structure

MAX_STRUCTURES = 300


def read_structures(path: Path) -> list[Structure]:
    """Those that have a volume: points and open lines are left out."""
    with open_dicom(path, "RTSTRUCT") as dataset:
        if len(dataset.StructureSetROISequence) > MAX_STRUCTURES:
            raise Refusal(f"more than the limit of {MAX_STRUCTURES} structures")
        kinds = {
            each.ReferencedROINumber: each.get("RTROIInterpretedType")
            for each in dataset.get("RTROIObservationsSequence") or []
        }
        planes: dict[int, dict[float, list[Array]]] = {}
        for roi in dataset.ROIContourSequence:
            for contour in roi.get("ContourSequence") or []:
                points_mm = decimals(contour, "ContourData").reshape(-1, 3)
                if contour.ContourGeometricType.startswith("CLOSED") and len(points_mm) > 2:
                    if np.ptp(points_mm[:, 2]) > 0.1:
                        raise Refusal("its contours are not in axial planes")
                    own = planes.setdefault(roi.ReferencedROINumber, {})
                    own.setdefault(round(float(points_mm[0, 2]), 2), []).append(points_mm[:, :2])
        steps_mm = {number: np.diff(sorted(own)) for number, own in planes.items()}
        if not any(map(len, steps_mm.values())):
            raise Refusal("no structure is drawn on more than one plane")
        slice_mm = float(np.median(np.concatenate(list(steps_mm.values()))))

        def thickness_mm(steps_mm: Array) -> float:
            """A structure may be drawn on every second slice, but a wider step is the space between two parts."""
            drawn_mm = steps_mm[steps_mm < 3.5 * slice_mm]
            return float(np.median(drawn_mm)) if len(drawn_mm) else slice_mm

        return [
            Structure(
                str(roi.ROIName),
                str(kinds.get(roi.ROINumber) or ""),
                planes[roi.ROINumber],
                thickness_mm(steps_mm[roi.ROINumber]),
                str(roi.get("ReferencedFrameOfReferenceUID") or ""),
            )
            for roi in dataset.StructureSetROISequence
            if roi.ROINumber in planes
        ]
