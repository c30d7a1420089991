"""Simulated scoliosis in `valid` scans, and lordosis in two MR contrasts.

    python benchmarks/shapes.py $DATA

`spinemark evaluate` has the figures for the scans as they are, and `fractures.py` those for fracture grades.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
from warped_diseases import with_curve

from spinemark import Locator
from spinemark.cases import load_case
from spinemark.core.observations import Pose
from spinemark.evaluation.shapes import labelled_endplates
from spinemark.measures.curves import angles
from spinemark.reading.manifest import read_manifest
from spinemark.training.corpus import in_split
from spinemark.training.markdown import rate


def largest_degrees(curves):
    return max((curve.degrees for curve in curves), default=0)


def cobb_errors(cases, locator, rng):
    """Yield the error of the largest Cobb angle, against that of the warped labelled outlines."""
    for case in cases:
        if sum(vertebra.coronal_lps is not None for vertebra in case.labels.vertebrae) < 7:
            continue
        for degrees in (20, 35, 50):
            simulated = with_curve(case, rng, degrees)
            reference = angles(labelled_endplates(simulated.labels), simulated.labels.levels, Pose()).cobb
            measured = locator.locate(simulated.scan).angles.cobb
            yield abs(largest_degrees(reference) - largest_degrees(measured))


def lordosis_differences(entries, locator):
    """Yield the difference in lumbar lordosis between each patient's T1 and T2 scans, or None."""
    by_patient = defaultdict(list)
    for entry in entries:
        by_patient[entry.patient].append(entry)
    for scans in by_patient.values():
        if len(scans) == 2 and any("t1" in entry.case for entry in scans):
            pair = [locator.locate(entry.image, modality="MR").angles.lumbar_lordosis for entry in scans]
            yield None if None in pair else abs(pair[0] - pair[1])


def summary(errors):
    known = [error for error in errors if error is not None]
    within = rate(sum(error <= 3 for error in known), len(known))
    return f"median {np.median(known):.1f}°, within 3° in {within}, no angle in {len(errors) - len(known)}"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--modalities", nargs="+", default=["ct", "mr"])
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    locator, rng = Locator(threads=arguments.threads, segment=False), np.random.default_rng(0)
    for modality in arguments.modalities:
        entries = in_split(read_manifest(arguments.data / f"{modality}.csv"), None)
        if modality == "ct":
            cases = [case for case in map(load_case, entries) if case.labels.vertebrae]
            print(f"- Cobb angle of simulated scoliosis: {summary(list(cobb_errors(cases, locator, rng)))}.")
        else:
            print(
                f"- Lumbar lordosis, T1 against T2: {summary(list(lordosis_differences(entries, locator)))}."
            )


if __name__ == "__main__":
    main()
