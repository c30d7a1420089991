"""Working out, without writing anything, which outputs an update must change, and their new content."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import or_
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from spinemark.core.files import checksum, checksum_of
from spinemark.core.spine import Spine, Status
from spinemark.errors import ModelError, describe_failure
from spinemark.networks.runtime import available_cores
from spinemark.pipeline.caching import cached_needs, filled_from_scan, with_masks, would_gain_from_scan
from spinemark.pipeline.measuring import measure
from spinemark.pipeline.sources import Sources
from spinemark.storage import result_files
from spinemark.storage.ledger import DELETED, Ledger, WrittenFile
from spinemark.storage.outbox import has_sender
from spinemark.storage.recovery import load_state
from spinemark.storage.result_files import ResultFiles, origin_of
from spinemark.writing import Written
from spinemark.writing.extract_targets import notes_on_missing_levels
from spinemark.writing.inputs import EncoderInputs, ScanCache, Unwritable
from spinemark.writing.keys import OutputKeys
from spinemark.writing.mask_keys import is_segmented
from spinemark.writing.options import OutputOptions
from spinemark.writing.registry import (
    RESULT,
    IfRejected,
    Needs,
    Output,
    outputs_for,
)
from spinemark.writing.rejection import publishable
from spinemark.writing.result import encode_result

if TYPE_CHECKING:
    from pydicom import Dataset

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Revision:
    """The next state of one result's files."""

    spine: Spine
    changes: dict[Path, bytes | None]
    """For `Store.commit`."""
    kept: list[Path]
    """Our files that are current already."""
    written: Written


def prepare_revision(spine: Spine, files: ResultFiles, options: OutputOptions, sources: Sources) -> Revision:
    """What makes a stem's files agree with a result. The arguments are as for `update`."""
    planner = _Planner(spine, files, options, sources)
    planner.measure_new_bodies()
    planner.refresh_cache()
    for output in planner.outputs():
        planner.revise(output)
    return planner.finish()


@dataclass
class _Outcome:
    """What has been decided so far, by the files' suffixes."""

    contents: dict[str, bytes] = field(default_factory=dict)
    files: dict[str, WrittenFile] = field(default_factory=dict)
    """The new ledger's. A file of ours that is not among them is removed."""
    kept: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_complete: bool = True


class _Planner:
    def __init__(self, spine: Spine, files: ResultFiles, asked: OutputOptions, sources: Sources) -> None:
        self._spine, self._files, self._asked, self._sources = spine, files, asked, sources
        self._ledger, self._cache = load_state(files)
        self._is_new_scan = self._ledger.fingerprint != spine.scan.fingerprint
        if self._is_new_scan:
            self._cache = ScanCache()
        self._options = self._ledger.options.joined_with(asked)
        self._versions = dict(self._ledger.versions)
        # Rewriting a file that a user has edited by hand could lose what else they typed into it.
        self._keeps_result_file = bool(files.stored and files.stored.edited and files.stored.spine == spine)
        self._outcome = _Outcome()
        self._shared_work: dict[str, object] = {}

    def measure_new_bodies(self) -> None:
        """Measure the bodies that a user has placed, and segment an older result if masks are asked for."""
        spine = self._spine
        wants_masks = self._options.asks_for_masks
        lacks_masks = sum(bool(sample.mask) for sample in spine.samples.values()) < len(spine)
        if not (spine.has_unmeasured_edits or (wants_masks and lacks_masks)) or self._keeps_result_file:
            return
        if self._find_scan() and self._sources.scan:
            with self._noting_lost_model():
                self._spine = measure(spine, self._sources.scan, self._sources.models)

    def refresh_cache(self) -> None:
        """Read the labels and the scan if a stale output needs them, and cache what they give."""
        stale_needs = self._needs_of([output for output in self.outputs() if self._is_stale(output)])
        if Needs.LABELLING in stale_needs:
            self._sources.find_labels(self._spine, self._options)
        if self._sources.labels:
            self._cache = replace(self._cache, labelling=self._sources.labels.labelling)

        outputs = self.outputs()
        needs, for_dicom = self._needs_of(outputs), any(output.kind.sop_class for output in outputs)
        if Needs.SCAN in stale_needs or would_gain_from_scan(self._cache, needs, self._spine):
            self._find_scan()
        if scan := self._sources.scan:
            if needs & (Needs.MASKS | Needs.REFORMATS):
                with self._noting_lost_model():
                    self._cache = with_masks(self._cache, self._spine, scan, self._sources.models)
            self._cache = filled_from_scan(self._cache, needs, self._spine, scan, for_dicom=for_dicom)
        vars(self).pop("_keys", None)  # They were made from the old cache.

    def outputs(self) -> list[Output]:
        """All that any command has asked for, without the files that a user has deleted since."""
        shown, is_rejected = publishable(self._spine), self._spine.status is Status.REJECTED
        asked_now = list(outputs_for(shown, self._asked, self._cache))
        outputs = []
        for output in outputs_for(shown, self._options, self._cache):
            was_deleted = output.suffix in self._ledger.files and not self._files.path(output.suffix).exists()
            if is_rejected and output.kind.if_rejected is IfRejected.REMOVE:
                continue
            if was_deleted and output not in asked_now:
                self._outcome.files[output.suffix] = DELETED
            else:
                outputs.append(output)
        return outputs

    def revise(self, output: Output) -> None:
        """Keep, rebuild or give up one output."""
        suffix, outcome = output.suffix, self._outcome
        name, written = self._files.path(suffix).name, self._ledger.files.get(suffix)
        if self._files.is_in_the_way(suffix):
            outcome.notes.append(
                f"{name} has been edited, or is not ours, so it is left as it is, with its old names."
            )
            outcome.files |= {suffix: written} if written else {}
            return
        # The key cannot tell that a header or a mask has changed, so a source that is at hand is used.
        has_source = bool(output.kind.needs & self._sources_at_hand())
        available = cached_needs(self._cache, publishable(self._spine)) | self._sources_at_hand()
        if written and not (has_source or self._is_stale(output)):
            self._keep(output, written)
        elif output.kind.needs in available:
            self._rebuild(output)
        elif Needs.MASKS in output.kind.needs and self._keeps_result_file and not is_segmented(self._spine):
            outcome.notes.append(f"{name} needs masks, which a result edited by hand gets from renumber.")
        elif Needs.MASKS in output.kind.needs and self._sources.scan:
            outcome.notes.append(f"{name} needs the segmenter that the result was made with.")
        elif output.kind.needs & (Needs.LABELLING | Needs.LABEL_FILE):
            if self._files.is_ours(suffix):
                outcome.notes.append(f"{name} is removed, since the labels cannot be found. Run audit again.")
        else:
            outcome.notes.append(f"{name} needs the scan, which cannot be found. Give renumber the --scan.")

    def finish(self) -> Revision:
        files, outcome, spine = self._files, self._outcome, self._spine
        shown = publishable(spine)
        notes = [*outcome.notes, *(notes_on_missing_levels(shown, self._options) if shown is spine else ())]
        removed = [
            suffix for suffix in files.suffixes if suffix not in outcome.files and files.is_ours(suffix)
        ]

        scan, stored = self._sources.scan, files.stored
        origin = origin_of(scan) if scan and scan.source.path else (stored.origin if stored else None)
        checksums = {
            suffix: each.checksum for suffix, each in sorted(outcome.files.items()) if each != DELETED
        }
        result = encode_result(spine, origin, checksums)
        shows_result = "json" in self._asked.formats or files.has_result_file
        if shows_result and not self._keeps_result_file:
            outcome.contents[RESULT] = result  # Last, for a program that waits for it.
        ledger = Ledger(
            spine.scan.fingerprint,
            self._options,
            self._scan_path(),
            checksum(result) if RESULT in outcome.contents else checksum_of(files.path(RESULT)),
            outcome.files,
            self._versions,
            tuple(notes),
            outcome.is_complete,
        )

        changes = self._hidden_changes(result, ledger) | dict.fromkeys(map(files.path, removed))
        changes |= {files.path(suffix): content for suffix, content in outcome.contents.items()}
        listed = [*self._asked_suffixes(), *([RESULT] if shows_result else ()), *outcome.contents]
        paths = tuple(
            files.path(each) for each in dict.fromkeys(listed) if each == RESULT or each in checksums
        )
        written = Written(files.stem, paths, (*self._notes_on_changes(removed, notes), *notes))
        return Revision(spine, changes, list(map(files.path, outcome.kept)), written)

    def _asked_suffixes(self) -> list[str]:
        """Of the files that are asked for now, starting with one for each format in the user's order."""
        outputs = list(outputs_for(publishable(self._spine), self._asked, self._cache))
        by_format = {"json": RESULT} | {
            output.kind.name: output.suffix for output in outputs if not output.target
        }
        first = [by_format[name] for name in self._asked.formats if name in by_format]
        return [*first, *(output.suffix for output in outputs)]

    def _keep(self, output: Output, written: WrittenFile) -> None:
        status = self._spine.status
        if output.kind.restamp and written.status != status:
            content = output.kind.with_status(self._files.path(output.suffix).read_bytes(), self._spine)
            self._outcome.contents[output.suffix] = content
            written = WrittenFile(checksum(content), written.key, status)
        self._outcome.files[output.suffix] = written
        self._outcome.kept.append(output.suffix)

    def _rebuild(self, output: Output) -> None:
        """One output never costs another, whatever goes wrong in its encoder."""
        suffix, outcome, sources = output.suffix, self._outcome, self._sources
        inputs = EncoderInputs(
            publishable(self._spine),
            output.target,
            self._cache,
            sources.scan,
            sources.labels,
            threads=sources.models.threads if sources.models else available_cores(),
            shared_work=self._shared_work,
        )
        try:
            if output.kind.sop_class:
                content = self._encode_dicom_object(output, inputs)
            else:
                content = output.kind.load_encoder()(inputs)
        except Unwritable as cause:
            outcome.notes += filter(None, [str(cause)])
        except Exception as error:
            log.debug("The encoder of %s failed.", output.kind.name, exc_info=True)
            outcome.notes.append(
                f"{self._files.path(suffix).name} was not written. {describe_failure(error)}"
            )
            outcome.is_complete = False
        else:
            outcome.contents[suffix] = content
            outcome.files[suffix] = WrittenFile(checksum(content), self._keys.of(output), self._spine.status)

    def _encode_dicom_object(self, output: Output, inputs: EncoderInputs) -> bytes:
        from spinemark.writing.dicom import study

        header = self._study_header
        inputs = replace(inputs, study=header, previous=self._versions.get(output.suffix))
        content = output.kind.load_encoder()(inputs)
        self._versions[output.suffix] = study.version_of(study.read_header(content))
        return content

    @cached_property
    def _study_header(self) -> Dataset:
        """A header that names the patient, whom no cache holds: the scan's, or else one of our objects'."""
        from spinemark.writing.dicom import study

        for output in self._files.outputs:
            if self._sources.scan is None and output.kind.sop_class and self._files.is_ours(output.suffix):
                return study.read_header(self._files.path(output.suffix).read_bytes())
        if self._find_scan() and self._sources.scan and self._sources.scan.source.dicom:
            return self._sources.scan.source.dicom.slices[0].header
        raise Unwritable("The DICOM objects need the study, which cannot be found. Give renumber the --scan.")

    @cached_property
    def _keys(self) -> OutputKeys:
        return OutputKeys(publishable(self._spine), self._cache)

    def _is_stale(self, output: Output) -> bool:
        written = self._ledger.files.get(output.suffix)
        if written is None or written.key != self._keys.of(output):
            return True
        return checksum_of(self._files.path(output.suffix)) != written.checksum

    @contextmanager
    def _noting_lost_model(self) -> Iterator[None]:
        try:
            yield
        except ModelError as error:
            if str(error) not in self._outcome.notes:
                self._outcome.notes.append(str(error))
            self._outcome.is_complete = False

    def _find_scan(self) -> bool:
        is_found = self._sources.find_scan(self._spine, self._files) is not None
        self._outcome.is_complete &= is_found
        return is_found

    def _sources_at_hand(self) -> Needs:
        scan = Needs.SCAN if self._sources.scan else Needs.NOTHING
        return scan | (Needs.LABEL_FILE if self._sources.labels else Needs.NOTHING)

    @staticmethod
    def _needs_of(outputs: list[Output]) -> Needs:
        return reduce(or_, (output.kind.needs for output in outputs), Needs.NOTHING)

    def _scan_path(self) -> str | None:
        scan = self._sources.scan
        if scan is None or scan.source.path is None:
            return None if self._is_new_scan else self._ledger.scan_path
        path, folder = scan.source.path.resolve(), self._files.folder.resolve()
        return str(path.relative_to(folder) if path.is_relative_to(folder) else path)

    def _hidden_changes(self, result: bytes, ledger: Ledger) -> dict[Path, bytes | None]:
        files = self._files
        hidden: dict[str, bytes | None] = {
            result_files.RESULT_COPY: result,
            result_files.RESULT_COPY_IN_0_2: None,
            result_files.LEDGER: ledger.encode(),
            result_files.CACHE: msgspec.msgpack.encode(self._cache),
        }
        if self._is_new_scan and files.stored and files.has_decision:
            hidden[result_files.SUPERSEDED] = encode_result(files.stored.spine)
        return {files.hidden_path(suffix): content for suffix, content in hidden.items()}

    def _notes_on_changes(self, removed: list[str], other_notes: list[str]) -> list[str]:
        """What matters only to the user who made this change."""

        def names(suffixes: list[str]) -> list[str]:
            return [self._files.path(suffix).name for suffix in suffixes]

        notes = []
        if unexplained := [name for name in names(removed) if not any(name in note for note in other_notes)]:
            notes.append(f"Removed what no longer fits the result: {', '.join(unexplained)}.")
        before = self._ledger.versions
        if renewed := [suffix for suffix, version in before.items() if self._versions[suffix] != version]:
            if has_sender(self._files.folder):
                notes.append("The new DICOM objects are sent by spinemark serve, now or at its next start.")
            else:
                notes.append(
                    f"Send each new DICOM object wherever the old one went: {', '.join(names(renewed))}."
                )
        return notes
