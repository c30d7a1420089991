"""How often `audit` catches labels shifted by one level, and how often it objects to untouched ones.

    python benchmarks/audit.py $DATA/ct.csv $DATA/mr.csv

Each scan's labels are audited as they are, then with all names moved up and down by one, then with only the
lower half moved, as after a miscount in mid-spine. The rates are over the scans that we mark `ok`.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from spinemark.anatomy import REGULAR_LEVELS, class_index
from spinemark.cases import load_case
from spinemark.labels import LabelledVertebra
from spinemark.locator import Locator
from spinemark.measures.audit import Agreement, Kind, audit
from spinemark.reading.manifest import read_manifest
from spinemark.spine import Status

LEAST_CAUGHT, MOST_OBJECTED = 0.95, 0.10


def shifted(points: Sequence[LabelledVertebra], steps: int, start: int) -> list[LabelledVertebra]:
    """The labels with the names from the `start`th on moved by `steps`. One with no name left is dropped."""
    moved = [(point, class_index(point.level) + steps) for point in points[start:]]
    named = [replace(point, level=REGULAR_LEVELS[n]) for point, n in moved if 0 <= n < len(REGULAR_LEVELS)]
    return [*points[:start], *named]


def count(manifest: Path, split: str, locator: Locator) -> Counter[str]:
    counts: Counter[str] = Counter()
    for entry in read_manifest(manifest):
        if entry.split not in (split, None):
            continue
        case = load_case(entry)
        spine, points = locator.locate(case.scan), case.labels.vertebrae
        counts["scans"] += 1
        if spine.status is not Status.OK:
            continue
        counts["ok"] += 1
        if (untouched := audit(spine, points)).verdict is Agreement.DISAGREES:
            counts["objected"] += 1
            print(f"  {entry.case}: {' '.join(finding.message for finding in untouched.findings)}")
        for steps, start in ((1, 0), (-1, 0), (1, len(points) // 2), (-1, len(points) // 2)):
            findings = audit(spine, shifted(points, steps, start)).findings
            counts["shifts"] += 1
            counts["caught"] += any(finding.kind is Kind.SHIFTED for finding in findings)
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("manifests", nargs="+", type=Path)
    parser.add_argument("--split", default="valid")
    parser.add_argument("--method")
    parser.add_argument("--model", type=Path)
    arguments = parser.parse_args()

    locator, met = Locator(arguments.method, arguments.model), True
    for manifest in arguments.manifests:
        print(manifest)
        n = count(manifest, arguments.split, locator)
        caught, objected = n["caught"] / max(n["shifts"], 1), n["objected"] / max(n["ok"], 1)
        print(f"  marked ok: {n['ok']} of {n['scans']} scans")
        print(f"  shifts caught: {n['caught']} of {n['shifts']}, {caught:.1%} (at least {LEAST_CAUGHT:.0%})")
        print(f"  objections: {n['objected']} of {n['ok']}, {objected:.1%} (at most {MOST_OBJECTED:.0%})")
        met &= caught >= LEAST_CAUGHT and objected <= MOST_OBJECTED
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
