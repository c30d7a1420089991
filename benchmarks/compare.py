"""`spinemark compare` on real and simulated follow-ups, and on scans that must not match.

    python benchmarks/compare.py $DATA [--cache DIR] [--tuning] [--kinds CT] [--list]
    python benchmarks/compare.py $DATA --time

Each follow-up shows five bodies and no landmark. It is compared with its patient's whole earlier scan, and
with that of the other patient who is most alike in size at the same levels. Every other one is also compared
with a part of the earlier scan that shares three of its bodies, and the rest with a part that shares none.

`--cache` keeps the simulated scans and their results, so that a change of the rules needs no network.
"""

import argparse
import pickle
import resource
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

import nibabel
import numpy as np
from follow_ups import BODIES, CT, REAL_CT, follow_ups, part_of

from spinemark import Locator
from spinemark.comparing.comparer import compare_examinations
from spinemark.comparing.examinations import Examination, examine
from spinemark.comparing.matching import MIN_PAIRS
from spinemark.comparing.registration import applied
from spinemark.core.files import checksum
from spinemark.geometry.matching import body_at
from spinemark.networks.model_file import SHIPPED
from spinemark.training.markdown import rate

MATCH_DOUBTS = {"unclear_match", "broken_match", "no_match", "too_few_vertebrae"}


@dataclass(frozen=True)
class Located:
    """A scan as `compare` takes it, with its labelled centres by level."""

    examination: Examination
    centers: dict[str, np.ndarray]

    def level_at(self, point_lps):
        """The label of the body at a point, or None."""
        centers = np.array(list(self.centers.values()))
        if self.examination.scan.modality == "MR":  # A centre may lie in any slice.
            centers[:, 0] = point_lps[0]
        index = body_at(point_lps, centers)
        return None if index is None else list(self.centers)[index]


class Scans:
    """Makes each view once, and locates it once with each set of shipped models."""

    def __init__(self, folder):
        self._folder, self._locator = folder, Locator(threads=1)
        self._models = checksum(b"".join(path.read_bytes() for path in sorted(SHIPPED.glob("*.npz"))))[:8]

    def __getitem__(self, view):
        def made():
            case = view.make()
            return case.scan, dict(zip(case.labels.levels, case.labels.centers_lps, strict=True))

        def located():
            return replace(examine(scan, None, "earlier", self._locator, None), scan=None)

        scan, centers = self._kept(view.name, made)
        return Located(replace(self._kept(f"{view.name} {self._models}", located), scan=scan), centers)

    def _kept(self, name, make):
        path = self._folder / f"{name}.pickle"
        if not path.exists():
            path.write_bytes(pickle.dumps(make()))
        return pickle.loads(path.read_bytes())


@dataclass
class Tally:
    """The outcomes of one kind of follow-up."""

    counts: Counter = field(default_factory=Counter)
    values: defaultdict = field(default_factory=lambda: defaultdict(list))


def is_clear(comparison):
    return not MATCH_DOUBTS & {doubt.code for doubt in comparison.doubts}


def is_mispaired(comparison, earlier, later):
    """Whether any pair joins two bones that the labels tell apart."""
    levels = [(earlier.level_at(p.earlier_center), later.level_at(p.later_center)) for p in comparison]
    return any(one and other and one != other for one, other in levels)


def count_follow_up(follow_up, earlier, later, tally):
    """Compare one patient's two scans, and yield a line for each failure."""
    comparison = compare_examinations(earlier.examination, later.examination)
    is_wrong, is_ok = is_mispaired(comparison, earlier, later), comparison.status == "ok"
    is_named = comparison.level_status == "ok"
    is_misnamed = any(later.level_at(pair.later_center) not in (None, pair.level) for pair in comparison)
    tally.counts.update(
        trials=1,
        clear=is_clear(comparison) and not is_wrong,
        ok=is_ok and not is_wrong,
        named=is_named and not is_wrong,
        wrong=is_wrong and is_clear(comparison),
        misnamed=is_named and is_misnamed,
        fractured=follow_up.later.fractured is not None,
    )
    if is_wrong or is_misnamed or not is_named:
        why = " ".join([*comparison.reasons, *comparison.notes])
        yield f"{comparison}{' WRONG' * is_wrong}{' MISNAMED' * is_misnamed}: {why}"
    for pair in () if is_wrong else comparison:
        yield from count_pair(pair, follow_up, earlier, later, tally)


def count_pair(pair, follow_up, earlier, later, tally):
    def distance_mm(later_lps, earlier_lps):
        return np.linalg.norm(applied(np.array(pair.later_to_earlier), np.array(later_lps)) - earlier_lps)

    level = later.level_at(pair.later_center)
    tally.values["found"].append(distance_mm(pair.later_center, pair.earlier_center))
    if follow_up.has_exact_labels and level in earlier.centers:
        tally.values["true"].append(distance_mm(later.centers[level], earlier.centers[level]))
    tally.values["agreement"] += filter(None, [pair.agreement])
    is_fractured = level is not None and level == follow_up.later.fractured
    if is_fractured:
        tally.counts.update(found=bool(pair.new_fracture), called_intact=pair.new_fracture is False)
    else:
        tally.counts.update(intact=1, judged=pair.new_fracture is not None, false=bool(pair.new_fracture))
    if bool(pair.new_fracture) != is_fractured:
        changes = f"{pair.height_changes_mm} ± {pair.height_error_mm}"
        yield f"{level}: {pair.new_fracture} {changes} {pair.height_note}"


def count_other(what, earlier, later, tally):
    """Compare a follow-up with a `stranger`, or with a part that shares `three` bodies or lies `apart`."""
    comparison = compare_examinations(earlier.examination, later.examination)
    is_right = what == "three" and not is_mispaired(comparison, earlier, later)
    outcome = (
        "none"
        if not comparison.pairs
        else "review"
        if not is_clear(comparison)
        else "right"
        if is_right
        else "wrong"
    )
    tally.counts.update([what, (what, outcome)])
    if outcome != ("right" if what == "three" else "none"):
        yield f"{what}: {outcome.upper()} {comparison}"


def length_mm(centers, levels):
    """Along the centres of a run of levels."""
    return np.linalg.norm(np.diff([centers[level] for level in levels], axis=0), axis=1).sum()


def most_alike(follow_up, later, candidates):
    """The other patient's earlier scan in which the follow-up's levels are nearest in length to its own."""
    levels = list(later.centers)
    differences_mm = {
        view: abs(length_mm(centers, levels) - length_mm(later.centers, levels))
        for view, centers in candidates
        if view.patient != follow_up.later.patient and set(levels) <= centers.keys()
    }
    return min(differences_mm, key=differences_mm.get, default=None)


def part_sharing(shared, follow_up, earlier, later):
    """Up to five bodies of the earlier scan, of which so many are the follow-up's. None if too few."""
    levels, (top, *_, bottom) = list(earlier.centers), later.centers
    if not {top, bottom} <= set(levels):
        return None
    start, end = levels.index(bottom) + 1 - shared, levels.index(top) + shared
    below, above = range(len(levels))[start : start + BODIES], range(end)[-BODIES:]
    longer = max(below, above, key=len)
    return part_of(follow_up.earlier, longer.start, len(longer)) if len(longer) >= MIN_PAIRS else None


def trials(all_follow_ups, scans):
    """Yield each follow-up with the other views that it is compared with, by what they are."""
    by_kind = defaultdict(list)
    for follow_up in all_follow_ups:
        by_kind[follow_up.kind].append(follow_up)
    for kind, of_kind in by_kind.items():
        views = {
            each.earlier.name: each.earlier for each in (by_kind.get(CT, ()) if kind == REAL_CT else of_kind)
        }
        candidates = [(view, scans[view].centers) for view in views.values()]
        for n, follow_up in enumerate(of_kind):
            earlier, later = scans[follow_up.earlier], scans[follow_up.later]
            what, shared = ("apart", 0) if n % 2 else ("three", MIN_PAIRS)
            others = {
                "stranger": most_alike(follow_up, later, candidates),
                what: part_sharing(shared, follow_up, earlier, later),
            }
            yield follow_up, {what: view for what, view in others.items() if view}


def run(all_follow_ups, scans, lists_failures):
    tallies = defaultdict(Tally)
    for follow_up, others in trials(all_follow_ups, scans):
        later, tally = scans[follow_up.later], tallies[follow_up.kind]
        failures = list(count_follow_up(follow_up, scans[follow_up.earlier], later, tally))
        for what, view in others.items():
            failures += count_other(what, scans[view], later, tally)
        for line in failures if lists_failures else ():
            print(f"{follow_up.later.name}: {line}", flush=True)
    report(tallies)


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |")
    print()


def report(tallies):
    def share(part, whole):
        return lambda tally: rate(tally.counts[part], tally.counts[whole])

    def count(part, whole):
        return lambda tally: f"{tally.counts[part]}/{tally.counts[whole]}"

    def median(name):
        return lambda tally: f"{np.median(tally.values[name]):.2f}" if tally.values[name] else ""

    rows = {
        "Clearly and rightly matched": share("clear", "trials"),
        "And `ok`": share("ok", "trials"),
        "And `level_status` is `ok`": share("named", "trials"),
        "Clearly but wrongly matched": count("wrong", "trials"),
        "`level_status` is `ok`, with a wrong level": count("misnamed", "trials"),
        "Three bodies in common: clearly and rightly matched": share(("three", "right"), "three"),
        "Three bodies in common: clearly but wrongly": count(("three", "wrong"), "three"),
        "Different patients: clearly matched": count(("stranger", "wrong"), "stranger"),
        "Different patients: `no_match`": share(("stranger", "none"), "stranger"),
        "No overlap: clearly matched": count(("apart", "wrong"), "apart"),
        "No overlap: `no_match`": share(("apart", "none"), "apart"),
        "Median `agreement`": median("agreement"),
        "Found centres after the transform, median mm": median("found"),
        "Labelled centres, likewise": median("true"),
        "New fractures found": share("found", "fractured"),
        "New fractures called intact": count("called_intact", "fractured"),
        "False new fractures": count("false", "intact"),
        "Intact bodies that get a verdict": share("judged", "intact"),
    }
    print_table(["", *tallies], [[title, *map(cell, tallies.values())] for title, cell in rows.items()])


def cpu_seconds(*arguments):
    """Of one command on one thread, in a process and an output folder of its own."""
    with tempfile.TemporaryDirectory() as folder:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        command = [sys.executable, "-m", "spinemark", *arguments, "-o", folder, "--threads", "1"]
        subprocess.run(command, check=True, capture_output=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def report_time(data):
    pairs = {
        "The real CT pair": ("pairs/hcc-005-plain.nii.gz", "pairs/hcc-005-day97.nii.gz"),
        "T1 and T2 stacks": ("mr/zukic-dzz-t1.nii.gz", "mr/zukic-dzz-t2.nii.gz"),
        "A CT from skull to pelvis with its copy": ("more/c3n-00704.nii.gz", "more/c3n-00704.nii.gz"),
        "That CT with another patient's MR": ("more/c3n-00704.nii.gz", "mr/zukic-dzz-t2.nii.gz"),
    }
    rows = []
    for name, paths in pairs.items():
        with tempfile.TemporaryDirectory() as folder:
            # Shifted by a millimetre, so that a copy is another scan and nothing is remembered of the first.
            second = Path(folder) / "later.nii.gz"
            image = nibabel.load(data / paths[1])
            shifted = nibabel.affines.from_matvec(np.eye(3), (1, 0, 0)) @ image.affine
            nibabel.save(nibabel.Nifti1Image(np.asarray(image.dataobj), shifted), second)
            located, compared = (
                cpu_seconds(command, data / paths[0], second) for command in ("locate", "compare")
            )
        rows.append([name, f"{located:.1f}", f"{compared - located:.1f}"])
    print_table(["Scans", "`locate` for both, s", "`compare` takes more, s"], rows)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--tuning", action="store_true", help="Take the patients on whom the rules are tuned."
    )
    parser.add_argument("--kinds", nargs="*", default=[""], help="Only the kinds whose names end so.")
    parser.add_argument("--list", action="store_true", help="Print each failure.")
    parser.add_argument("--time", action="store_true", help="Measure the time instead.")
    arguments = parser.parse_args()
    if arguments.time:
        report_time(arguments.data)
        return
    every = follow_ups(arguments.data, arguments.seed, arguments.tuning)
    chosen = [each for each in every if each.kind.endswith(tuple(arguments.kinds))]
    with tempfile.TemporaryDirectory() as temporary:
        folder = (arguments.cache or Path(temporary)) / str(arguments.seed)
        folder.mkdir(parents=True, exist_ok=True)
        run(chosen, Scans(folder), arguments.list)


if __name__ == "__main__":
    main()
