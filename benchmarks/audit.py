"""How often `audit` catches shifted and mixed labels, and how often it objects to untouched ones.

    python benchmarks/audit.py $DATA/ct.csv $DATA/mr.csv

Each `valid` scan's labels are audited as they are, then with all names moved up and down by one, then with
only the lower half moved, as after a miscount in mid-spine. Masks are few, so those of every split but `test`
are used: as they are, shifted, and with part of one vertebra after another given a neighbour's name. The
rates are over the scans that we mark `ok`.
"""

import argparse
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from spinemark import Locator, read_scan
from spinemark.auditing.findings import Agreement, Kind, audit
from spinemark.auditing.mixed_labels import find_mixed_labels
from spinemark.core.anatomy import REGULAR_LEVELS, SACRAL, class_index
from spinemark.core.spine import Status
from spinemark.reading.bodies import body_centers
from spinemark.reading.labels import read_points
from spinemark.reading.manifest import read_manifest
from spinemark.reading.masks import read_mask

TARGETS = {"shifted": 0.95, "mixed": 0.90}
MOST_OBJECTED = 0.02


def shifted(points, steps, start):
    """The labels with the names from the `start`th on moved by `steps`. One with no name left is dropped."""
    moved = [(point, class_index(point.level) + steps) for point in points[start:]]
    named = [replace(point, level=REGULAR_LEVELS[n]) for point, n in moved if 0 <= n < len(REGULAR_LEVELS)]
    return [*points[:start], *named]


def mixed_masks(mask, centres, spine):
    """The mask with the top 40%, one side or the arch of a vertebra named as the one above or below it.

    The cuts run along the patient's axes, and by the mask's own centres, so they owe nothing to the audit.
    """
    values = list(mask.levels)
    for n, (value, level) in enumerate(mask.levels.items()):
        if level in ("C1", *SACRAL) or level not in centres or level not in spine or spine[level].at_edge:
            continue
        voxels = np.argwhere(mask.voxels == value)
        left, back, up = (mask.grid.to_lps(voxels) - centres[level]).T
        wall = -np.percentile(back, 0.5)
        parts = {"top": up > np.interp(0.6, (0, 1), np.percentile(up[back < wall], (1, 99)))}
        parts |= {"side": left > 0} if np.ptp(left) > 20 else {}
        parts |= {"arch": back > wall + 2} if (back > wall + 10).mean() > 0.1 else {}
        other = values[n - 1 if (n % 3 and n) or n == len(values) - 1 else n + 1]
        for name, part in parts.items():
            changed = mask.voxels.copy()
            changed[tuple(voxels[part].T)] = other
            yield name, level, replace(mask, voxels=changed)


def count(entry, split, locator, tried, hit):
    def tally(kind, found):
        tried[kind] += 1
        hit[kind] += found
        return found

    scan = read_scan(entry.image, modality=entry.modality)
    spine = locator.locate(scan)
    if not tally("scans marked ok", spine.status is Status.OK):
        return
    mask = entry.mask and read_mask(entry.mask, entry.scheme, default="verse")
    sets = {"masks": (body_centers(mask), list(find_mixed_labels(spine, mask)))} if mask else {}
    if entry.labels and entry.split in (split, None):
        sets["label files"] = read_points(entry.labels, scan.source.grid), []
    for kind, (points, mixed) in sets.items():
        untouched = audit(spine, points, mixed=mixed)
        if tally(f"untouched {kind} objected to", untouched.verdict is Agreement.DISAGREES):
            print(f"  {entry.case}: {' '.join(finding.message for finding in untouched.findings)}")
        for steps, start in ((1, 0), (-1, 0), (1, len(points) // 2), (-1, len(points) // 2)):
            findings = audit(spine, shifted(points, steps, start)).findings
            tally(f"shifted {kind} caught", any(finding.kind is Kind.SHIFTED for finding in findings))
    centres = {point.level: point.center_lps for point in sets["masks"][0]} if mask else {}
    for part, level, changed in mixed_masks(mask, centres, spine) if mask else ():
        found = [each.body for each in find_mixed_labels(spine, changed)]
        if not tally(f"mixed masks caught, {part}", spine[level].id in found):
            print(f"  {entry.case}: missed the {part} of {level}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("manifests", nargs="+", type=Path)
    parser.add_argument("--split", default="valid")
    arguments = parser.parse_args()

    locator, tried, hit = Locator(), Counter(), Counter()
    for entry in (entry for manifest in arguments.manifests for entry in read_manifest(manifest)):
        if entry.split in (arguments.split, None) or (entry.mask and entry.split != "test"):
            count(entry, arguments.split, locator, tried, hit)
    met = True
    for kind in sorted(tried):
        rate = hit[kind] / tried[kind]
        print(f"{kind}: {hit[kind]} of {tried[kind]}, {rate:.1%}")
        met &= rate <= MOST_OBJECTED if "objected" in kind else rate >= TARGETS.get(kind.split()[0], 0)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
