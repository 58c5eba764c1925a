"""Writing a simulated plan as a DICOM RT Plan, for a phantom and marked as not for treatment."""

from pathlib import Path
from typing import Any

import numpy as np
from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.tag import Tag
from pydicom.uid import ImplicitVRLittleEndian, RTPlanStorage, generate_uid

from leafwise.formats.dicom import SIMULATED_ID
from leafwise.formats.rt_plan import read_plan
from leafwise.types import NO_JAW_MM, Array, Beam, Plan

# Elements that the standard requires to be present, and allows to be empty.
_BLANK = """
    PatientBirthDate PatientSex StudyDate StudyTime StudyID AccessionNumber ReferringPhysicianName
    SeriesNumber OperatorsName PositionReferenceIndicator RTPlanDate RTPlanTime
"""


def write_plan(plan: Plan, path: Path) -> None:
    references = [_item(ReferencedBeamNumber=beam.number, BeamMeterset=_decimal(beam.mu)) for beam in plan.beams]
    dataset = _item(
        **dict.fromkeys(_BLANK.split()),
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=RTPlanStorage,
        SOPInstanceUID=generate_uid(),
        StudyInstanceUID=generate_uid(),
        SeriesInstanceUID=generate_uid(),
        FrameOfReferenceUID=plan.frame_of_reference or generate_uid(),
        Modality="RTPLAN",
        Manufacturer="Leafwise",
        PatientName="Simulated^Phantom",
        PatientID=SIMULATED_ID,
        RTPlanLabel="NOT FOR TREATMNT",
        PlanIntent="RESEARCH",
        RTPlanGeometry="TREATMENT_DEVICE",
        ApprovalStatus="UNAPPROVED",
        FractionGroupSequence=[
            _item(
                FractionGroupNumber=1,
                NumberOfFractionsPlanned=1,
                NumberOfBeams=len(plan.beams),
                NumberOfBrachyApplicationSetups=0,
                ReferencedBeamSequence=references,
            )
        ],
        BeamSequence=[_beam(beam, plan.machine) for beam in plan.beams],
    )
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    dataset.save_as(path, enforce_file_format=True)


def write_and_read(plan: Plan, path: Path) -> Plan:
    """The plan as its file holds it."""
    write_plan(plan, path)
    return read_plan(path)


def _item(**values: Any) -> Dataset:
    item = Dataset()
    item.update(values)
    return item


def _decimal(value: float | None) -> str | None:
    return None if value is None else f"{value:.9g}"  # at most the 16 characters allowed


def _device_positions(name: str, positions_mm: Array) -> Dataset:
    """Encoded here, because pydicom's object per number would make writing ten times slower."""
    item = _item(RTBeamLimitingDeviceType=name)
    text = "\\".join(map("{:.9g}".format, positions_mm.tolist())).encode()
    text += b" " * (len(text) % 2)
    tag = Tag("LeafJawPositions")
    item[tag] = RawDataElement(tag, "DS", len(text), text, 0, True, True)
    item.set_original_encoding(True, True, item._character_set)
    return item


def _beam(beam: Beam, machine: str) -> Dataset:
    along, across = "YX" if beam.mlc.layers[0].name == "MLCY" else "XY"
    jaws = {f"ASYM{along}": beam.jaws_along_mm, f"ASYM{across}": beam.jaws_across_mm}
    tracks = {name: track for name, track in jaws.items() if np.abs(track).max() < NO_JAW_MM}
    devices = [_item(RTBeamLimitingDeviceType=name, NumberOfLeafJawPairs=1) for name in tracks]
    for index, layer in enumerate(beam.mlc.layers):
        pairs = beam.mlc.layer_of_pair == index
        tracks[layer.name] = np.hstack([beam.bank_b_mm[:, pairs], beam.bank_a_mm[:, pairs]])
        devices.append(
            _item(
                RTBeamLimitingDeviceType=layer.name,
                NumberOfLeafJawPairs=int(pairs.sum()),
                LeafPositionBoundaries=[_decimal(edge) for edge in layer.boundaries_mm],
            )
        )
    mode = _item(FluenceMode="STANDARD")
    if beam.fluence_mode:
        mode = _item(FluenceMode="NON_STANDARD", FluenceModeID=beam.fluence_mode)
    return _item(
        BeamNumber=beam.number,
        BeamName=beam.name,
        BeamType="DYNAMIC",
        RadiationType="PHOTON",
        TreatmentMachineName=machine[:16],
        TreatmentDeliveryType="TREATMENT",
        PrimaryDosimeterUnit="MU",
        PrimaryFluenceModeSequence=[mode],
        SourceAxisDistance=1000,
        BeamLimitingDeviceSequence=devices,
        NumberOfWedges=0,
        NumberOfCompensators=0,
        NumberOfBoli=0,
        NumberOfBlocks=0,
        FinalCumulativeMetersetWeight=1,
        NumberOfControlPoints=len(beam.fraction),
        ControlPointSequence=_control_points(beam, tracks),
    )


def _control_points(beam: Beam, tracks: dict[str, Array]) -> list[Dataset]:
    turns = np.sign((np.diff(beam.gantry_deg, append=beam.gantry_deg[-1]) + 180) % 360 - 180)
    moving = {name: track for name, track in tracks.items() if np.ptp(track, axis=0).any()}
    points = []
    for index, fraction in enumerate(beam.fraction):
        point = _item(
            ControlPointIndex=index,
            CumulativeMetersetWeight=_decimal(fraction),
            GantryAngle=_decimal(beam.gantry_deg[index]),
            GantryRotationDirection={1: "CW", -1: "CC", 0: "NONE"}[int(turns[index])],
        )
        if given := (moving if index else tracks):
            point.BeamLimitingDevicePositionSequence = [
                _device_positions(name, track[index]) for name, track in given.items()
            ]
        points.append(point)
    points[0].update(
        _item(
            NominalBeamEnergy=_decimal(beam.energy_mv),
            DoseRateSet=_decimal(beam.dose_rate_mu_per_min),
            BeamLimitingDeviceAngle=_decimal(beam.collimator_deg[0]),
            BeamLimitingDeviceRotationDirection="NONE",
            PatientSupportAngle=_decimal(beam.couch_deg[0]),
            PatientSupportRotationDirection="NONE",
            TableTopEccentricAngle=0,
            TableTopEccentricRotationDirection="NONE",
            TableTopVerticalPosition=None,
            TableTopLongitudinalPosition=None,
            TableTopLateralPosition=None,
            IsocenterPosition=[0, 0, 0],
        )
    )
    return points
