"""Public data sets in the folder layout in which they are downloaded: VerSe, and that of Glocker et al."""

import logging
import re
from dataclasses import replace
from pathlib import Path

from spinemark.core.scan import Modality
from spinemark.errors import LabelError
from spinemark.reading.entry import Entry
from spinemark.reading.folders import walk
from spinemark.reading.names import VOLUME_SUFFIXES, has_suffix, stem_of

log = logging.getLogger(__name__)

_SPLIT_FOLDERS = {
    "train": re.compile(r"training([-_]?data(set)?)?$|^train$|^spine-\d$"),
    "valid": re.compile(r"validation([-_]?data(set)?)?$|^val(id)?$"),
    "test": re.compile(r"test(ing)?([-_]?data(set)?)?$"),
}


def read_public_dataset(root: Path) -> list[Entry]:
    """List the labelled scans of a downloaded data set.

    Args:
        root: The data set's folder. The names of the folders within it give the splits.

    Raises:
        LabelError: The folder has neither layout, or an `.lml` file has no scan.
    """
    paths = [folder / name for folder, names in walk(root) for name in names]
    images = [path for path in paths if has_suffix(path, VOLUME_SUFFIXES)]
    entries = _verse_entries(paths, images) or _glocker_entries(paths, images)
    if not entries:
        raise LabelError(
            f"{root} is not a manifest, a VerSe folder (rawdata and derivatives), or a folder of scans "
            "with .lml files."
        )
    return [replace(entry, split=_split_of(entry.image, root)) for entry in entries]


def _split_of(image: Path, root: Path) -> str | None:
    for folder in reversed((root.resolve().name, *image.relative_to(root).parent.parts)):
        for split, pattern in _SPLIT_FOLDERS.items():
            if pattern.search(folder.lower()):
                return split
    return None


def _verse_entries(paths: list[Path], images: list[Path]) -> list[Entry]:
    """`rawdata/sub-*/CASE_ct.nii.gz`, with `derivatives/sub-*/CASE_seg-*_ctd.json` or else its mask."""
    centroids = {_verse_key(path): path for path in paths if path.name.endswith("_ctd.json")}
    masks = {_verse_key(path): path for path in images if "_seg-vert_msk" in path.name}
    entries = []
    for image in images:
        key = _verse_key(image)
        case = key[1]
        if not case.startswith("sub-") or "_seg-" in image.name:
            continue
        if key not in centroids and key not in masks:
            log.warning("Skipped %s, which has no labels.", image)
            continue
        entries.append(
            Entry(
                case,
                patient=case.split("_")[0],
                image=image,
                modality=Modality.CT,
                labels=centroids.get(key),
                mask=masks.get(key),
                source="VerSe",
                licence="CC BY-SA 4.0",
                scheme="verse",
            )
        )
    return entries


def _verse_key(path: Path) -> tuple[Path, str]:
    """The folder that holds `rawdata` and `derivatives`, and the case: the two releases share some cases."""
    release = next((p.parent for p in path.parents if p.name in ("rawdata", "derivatives")), path.parent)
    return release, stem_of(path).split("_seg-")[0].removesuffix("_ct")


def _glocker_entries(paths: list[Path], images: list[Path]) -> list[Entry]:
    """`spine-1/patient0001/CASE/CASE.nii.gz`, with `CASE.lml` beside it."""
    image_at = {image.with_name(stem_of(image)): image for image in images}
    entries = []
    for labels in (path for path in paths if has_suffix(path, ".lml")):
        image = image_at.get(labels.with_suffix(""))
        if image is None:
            raise LabelError(f"{labels} has no scan of the same name beside it.")
        patient = next(
            (part for part in labels.parts[-3:-1] if re.fullmatch(r"patient\d+", part)), labels.stem
        )
        entries.append(
            Entry(labels.stem, patient, image, Modality.CT, labels=labels, source="Glocker et al.")
        )
    return entries
