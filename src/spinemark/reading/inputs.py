"""Finding the scans in a tree: each volume file, each archive, and each DICOM study."""

import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from spinemark.errors import ScanError
from spinemark.reading.folders import is_hidden, walk
from spinemark.reading.names import PAIR_SUFFIXES, has_suffix, is_dicomdir, is_volume, other_of_pair, stem_of
from spinemark.reading.sidecars import sidecar_modality
from spinemark.reading.studies import StudyIndex, StudyPart, digest, signature_of_files
from spinemark.reading.text_headers import read_text_header

log = logging.getLogger(__name__)

_MASK_NAME = re.compile(
    r"(^|[-_. ])(mask|msk|seg|segmentation|labels?|labelmap)$"
    r"|^(mask|segmentation|labels?)[-_ ]?\d+$"
    r"|^vertebrae_[ctls]\d+$"
)
_MASK_FOLDERS = {"labels", "labelstr", "labelsts", "masks", "segmentations"}
_DETACHED_SUFFIXES = (".raw", ".zraw", ".raw.gz", ".raw.bz2")
_NEVER_DICOM = (".csv", ".html", ".jpg", ".json", ".lml", ".pdf", ".png", ".txt", *_DETACHED_SUFFIXES)


@dataclass(frozen=True)
class Found:
    """One scan of a tree. Its outputs belong at `folder / stem`, unless that is taken."""

    name: str
    """Its path from the root of the tree."""
    folder: Path
    stem: str
    source: Path | tuple[Path, ...]
    """What to pass to `read_scan`."""
    signature: str
    """Changes when one of its files does."""


def find_scans(
    folder: Path | str,
    exclude: Path | None = None,
    *,
    cache: Path | None = None,
    skip: Callable[[Path], bool] | None = None,
    leave_out: Callable[[Path], bool] = lambda path: False,
    on_mask: Callable[[Path], object] = lambda path: None,
    save_cache: bool = True,
) -> list[Found]:
    """List the scans below a folder. A broken file is listed like any other, and fails when it is read.

    Args:
        folder: The top of the tree.
        exclude: A folder to leave out.
        cache: A file that remembers which DICOM files make up which study, so that no header is read twice.
        skip: Says which of the files that could be scans are none.
        leave_out: Says which files and folders not to look at.
        on_mask: Called with each volume file that is left out for being named like a mask.
        save_cache: False to write nothing.

    Raises:
        ScanError: `folder` is none, or its folders are nested too deeply.
    """
    root = Path(folder)
    if not root.is_dir():
        raise ScanError(f"{root} is not a folder.")
    index = StudyIndex(cache)
    found, masks, studies = [], [], defaultdict(list)
    for parent, names in walk(root, exclude, leave_out=leave_out):
        place, others = parent.relative_to(root), []
        for path in (parent / name for name in names):
            if has_suffix(path, _NEVER_DICOM) or (skip and skip(path)):
                continue
            if not (is_volume(path) or has_suffix(path, ".zip")):
                others.append(path)
            elif has_suffix(path, (".img", ".img.gz")):
                continue  # Its header stands for the pair.
            elif _MASK_NAME.search(stem_of(path).lower()) or place.name.lower() in _MASK_FOLDERS:
                masks.append(path)
                on_mask(path)
            else:
                found.append(
                    Found((place / path.name).as_posix(), place, stem_of(path), path, signature_of(path))
                )
        for part in index.parts(place, others):
            studies[part.study].append(part)
    if save_cache:
        index.save()
    if masks:
        log.warning(
            "Skipped the files named like masks (%d), such as %s. List one in a manifest to run it.",
            len(masks),
            masks[0],
        )
    copies = [copy for parts in studies.values() for copy in _copies(parts)]
    found += _located([copy for copy in copies if any(part.has_images for part in copy)], root)
    return sorted(found, key=lambda scan: scan.name)


def signature_of(path: Path) -> str:
    """The `signature_of_files` of what `read_scan(path)` reads, with the modality in its sidecar."""
    signature, modality = signature_of_files(files_of(path)), sidecar_modality(path)
    return digest(signature, modality) if modality else signature


def files_of(path: Path) -> list[Path]:
    """The files that hold the images of `read_scan(path)`. Some may not exist."""
    path = path.parent if is_dicomdir(path) else path
    if path.is_dir():
        try:
            files = [parent / name for parent, names in walk(path) for name in names]
        except ScanError:  # `read_scan` will refuse it too, at the cost of this one scan.
            return []
    elif has_suffix(path, (".mhd", ".nhdr")):
        files = [path, *_detached_data_of(path)]
    elif has_suffix(path, PAIR_SUFFIXES) and is_volume(path):
        files = [path, other_of_pair(path)]
    elif is_volume(path) or has_suffix(path, ".zip") or not path.exists():
        files = [path]
    else:
        files = sorted(file for file in path.parent.iterdir() if not is_hidden(file.name) and file.is_file())
    skipped = () if is_volume(path) else _NEVER_DICOM
    return [file for file in files if not has_suffix(file, skipped)]


def _detached_data_of(header: Path) -> list[Path]:
    """The data file that a NRRD or MetaImage header names, if the header can be read and the file exists."""
    with suppress(OSError, ScanError):
        data_file = read_text_header(header).data_file
        return [data_file] if data_file != header and data_file.is_file() else []
    return []


def _common_folder(parts: list[StudyPart]) -> Path:
    return Path(os.path.commonpath([part.folder for part in parts]))


def _copies(parts: list[StudyPart]) -> Iterator[list[StudyPart]]:
    """A study's folders, parted where each branch of the tree holds a whole copy of it."""
    depth = len(_common_folder(parts).parts)
    branches = defaultdict(list)
    for part in parts:
        branches[part.folder.parts[depth : depth + 1]].append(part)
    contents = {frozenset(part.content for part in branch) for branch in branches.values()}
    if len(branches) == 1 or len(contents) > 1:
        yield parts
    else:
        for branch in branches.values():
            yield from _copies(branch)


def _located(studies: list[list[StudyPart]], root: Path) -> Iterator[Found]:
    """A study is named for the folder that holds it, with a digest if that holds other studies too."""
    places = [place if place.name else Path(stem_of(root)) for place in map(_common_folder, studies)]
    shared = Counter(places)
    for parts, place in zip(studies, places, strict=True):
        stem = place.name
        if shared[place] > 1:
            stem += f"-{digest(parts[0].study, _common_folder(parts).as_posix())[:8]}"
        files = tuple(root / part.folder / name for part in parts for name in part.names)
        signature = digest(*(part.signature for part in parts))
        yield Found((place.parent / stem).as_posix(), place.parent, stem, files, signature)
