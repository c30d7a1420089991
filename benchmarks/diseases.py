"""How often a diseased spine is counted right, in real scans with one disease simulated in each.

    python benchmarks/diseases.py $DATA/ct.csv
    python benchmarks/diseases.py $DATA/mr.csv $DATA/diseased.csv --split valid

The diseases are those of `warped_diseases.py`, on which no model was trained.
"""

import argparse
import sys
import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np
import warped_diseases as diseases

from spinemark import Locator, metrics
from spinemark.cases.case import load_case
from spinemark.core.anatomy import SACRAL
from spinemark.reading.manifest import read_manifest
from spinemark.training.markdown import rate, table

AS_SCANNED = "as scanned"
CT_LEAST_IDENTIFIED, CT_LEAST_OK = 0.95, 0.75
MR_LEAST_RIGHT, MR_MOST_WRONG_YET_OK = 0.85, 0.02


def versions_of(case, seed=0):
    """The case as it is, and with each disease at a random place."""
    rng = np.random.default_rng([seed, zlib.crc32(case.name.encode())])
    yield AS_SCANNED, case
    levels = case.labels.levels
    if case.scan.modality == "CT":
        ordinary = [n for n, level in enumerate(levels) if level not in ("C1", "C2", "S2")]
        metal_from, fusion_from = (int(rng.choice(ordinary[: 1 - count] or ordinary[:1])) for count in (8, 6))
        yield "scanned metal in 8 vertebrae", diseases.with_scanned_metal(case, rng, metal_from, 8)
        yield "fusion of 6 vertebrae", diseases.with_long_fusion(case, rng, fusion_from, 6)
        yield "70° scoliosis, rotated by 35°", diseases.with_curve(case, rng, 70, axial_rotation_degrees=35)
        yield "50° kyphosis", diseases.with_curve(case, rng, 50, diseases.SAGITTAL)
        return
    inner = [n for n in range(1, len(levels) - 1) if levels[n] not in ("C2", *SACRAL)]
    if inner:
        yield "vertebra plana", diseases.with_flat_body(case, int(rng.choice(inner)), rng.uniform(0.15, 0.3))
    if pairs := [n for n in inner if levels[n + 1] not in SACRAL]:
        index = int(rng.choice(pairs))
        yield "block vertebra", diseases.with_fused_pair(case, rng, index, rng.choice([0, 0.15, 0.3]))


def report(scores_by_kind, modality):
    """Print the table, and return whether every disease meets its target."""
    rows, is_met = [], True
    for kind, scores in scores_by_kind.items():
        figures = metrics.figures(scores)
        scans, ok, wrong_yet_ok = figures["scans"], figures["ok"], figures["ok_misnamed"]
        identified = rate(figures["identified"], figures["vertebrae"])
        rows.append((kind, identified, rate(figures["wholly_right"], scans), rate(ok, scans), wrong_yet_ok))
        if kind != AS_SCANNED and modality == "CT":
            is_met &= figures["identification_rate"] >= CT_LEAST_IDENTIFIED
            is_met &= figures["coverage"] >= CT_LEAST_OK and not wrong_yet_ok
        elif kind != AS_SCANNED:
            is_met &= figures["wholly_right_rate"] >= MR_LEAST_RIGHT
            is_met &= wrong_yet_ok <= MR_MOST_WRONG_YET_OK * scans
    print(table(("Disease", "Identified", "Wholly right", "`ok`", "Misnamed yet `ok`"), rows))
    return is_met


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("manifests", nargs="+", type=Path, help="of one modality")
    parser.add_argument("--split", default="valid")
    parser.add_argument("--model", type=Path, help="in place of the shipped one")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    entries = [entry for path in arguments.manifests for entry in read_manifest(path)]
    locator, scores = Locator(model=arguments.model, threads=1, segment=False), defaultdict(list)
    for entry in (entry for entry in entries if entry.split == arguments.split):
        for kind, case in versions_of(load_case(entry), arguments.seed):
            scores[kind].append(metrics.score(locator.locate(case.scan), case.labels))
    return not report(scores, entries[0].modality)


if __name__ == "__main__":
    sys.exit(main())
