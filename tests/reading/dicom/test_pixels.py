import shutil
import subprocess

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames

from spinemark.errors import ScanError
from spinemark.reading import read_scan
from tests.support.dicom import COLUMNS, HEIGHTS, ROWS, enhanced, save, series, store, values_of

FEW = HEIGHTS[8:13]
COMPRESSED = [uid.RLELossless, uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless]


def expected(slices):
    return np.array([values_of(image) for image in slices]).T


def jpeg_frame(pixels, syntax, folder):
    """One frame, coded by SimpleITK."""
    path = folder / "coded.dcm"
    sitk.WriteImage(sitk.GetImageFromArray(pixels), path, True, -1, compressor=_CODECS[syntax])
    coded = pydicom.dcmread(path)
    path.unlink()
    assert coded.file_meta.TransferSyntaxUID == syntax
    return next(generate_frames(coded.PixelData, number_of_frames=1))


_CODECS = {uid.JPEGLosslessSV1: "JPEG", uid.JPEG2000Lossless: "JPEG2000"}


def compress(image, syntax, folder):
    if syntax not in _CODECS:
        image.compress(syntax, generate_instance_uid=False)
        return image
    frames = [jpeg_frame(pixels, syntax, folder) for pixels in image.pixel_array.reshape(-1, ROWS, COLUMNS)]
    image.add_new("PixelData", "OB", encapsulate(frames))
    image.file_meta.TransferSyntaxUID = syntax
    return image


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("syntax", COMPRESSED)
def test_compressed_pixels(tmp_path, syntax, signed):
    slices = series(FEW, signed=signed)
    truth = expected(slices)
    scan = read_scan(save([compress(image, syntax, tmp_path) for image in slices], tmp_path))
    assert np.array_equal(scan.voxels, truth)


@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.ExplicitVRBigEndian]
)
def test_other_encodings(tmp_path, syntax):
    slices = series(FEW, signed=True)
    truth = expected(slices)
    for image in slices:
        if not syntax.is_little_endian:
            image.PixelData = image.pixel_array.byteswap().tobytes()
        image.file_meta.TransferSyntaxUID = syntax
    assert np.array_equal(read_scan(save(slices, tmp_path)).voxels, truth)


@pytest.mark.skipif(not shutil.which("dcmcjpeg"), reason="needs DCMTK's encoders")
@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("encoder", ["dcmcjpeg +e1", "dcmcjpeg +el +sv 6", "dcmcjpls", "dcmcrle"])
def test_what_another_toolkit_compressed(tmp_path, encoder, signed):
    slices = series(FEW, signed=signed, BitsStored=12, HighBit=11)
    for path in save(slices, tmp_path).iterdir():
        subprocess.run([*encoder.split(), path, path], check=True)
    assert np.array_equal(read_scan(tmp_path).voxels, expected(slices))


def test_data_sets_in_memory_are_read_and_left_as_they_were(tmp_path):
    slices = series(FEW)
    truth = expected(slices)
    assert np.array_equal(read_scan(enhanced(slices)).voxels, truth)
    compress(slices[0], uid.JPEGLSLossless, tmp_path)
    del slices[1].file_meta
    assert np.array_equal(read_scan(slices[::-1]).voxels, truth)
    assert not hasattr(slices[1], "file_meta")


def test_files_without_a_preamble(tmp_path):
    slices = series(FEW)
    truth = expected(slices)
    for index, image in enumerate(slices):
        del image.file_meta
        image.save_as(tmp_path / f"I{index}", implicit_vr=True, little_endian=True)
    assert np.array_equal(read_scan(tmp_path).voxels, truth)


@pytest.mark.parametrize("syntax", [None, *COMPRESSED])
def test_an_enhanced_file_with_frames_in_any_order_and_a_rescale_each(tmp_path, syntax):
    slices = series(FEW)
    for index, image in enumerate(slices):
        store(image, values_of(image), 1 + index % 2, -1024 - 2 * index)
    whole = enhanced([slices[index] for index in (3, 0, 4, 1, 2)])
    scan = read_scan(save([compress(whole, syntax, tmp_path) if syntax else whole], tmp_path) / "000.dcm")
    assert np.array_equal(scan.voxels, expected(slices))
    assert [image.frame for image in scan.source.dicom.slices] == [2, 4, 5, 1, 3]


def test_rescale_per_slice(tmp_path):
    slices = series(FEW)
    truth = expected(slices)
    for image, slope in zip(slices, (0.04, 0.5, 1, 2, 0.73), strict=True):
        store(image, values_of(image), slope, -1100.5)
    scan = read_scan(save(slices, tmp_path))
    assert scan.voxels.dtype == np.int16
    assert np.abs(scan.voxels - truth).max() <= 2


@pytest.mark.parametrize("signed", [False, True])
def test_only_the_stored_bits_count(tmp_path, signed):
    slices = series(FEW, signed=signed, BitsStored=12, HighBit=11)
    truth = expected(slices)
    for image in slices:
        image.PixelData = (image.pixel_array.astype("<u2") & 0xFFF | 0x4000).tobytes()
    assert np.array_equal(read_scan(save(slices, tmp_path)).voxels, truth)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize(
    ("signed", "stored", "stated"),
    [
        (True, -2000, -2000),
        (True, -3024, None),
        (True, -32768, 32768),
        (False, 65535, 65535),
        (False, 63536, -2000),
    ],
)
def test_padding_becomes_air(tmp_path, syntax, signed, stored, stated):
    slices = series(FEW, signed=signed)
    truth = expected(slices)
    for image in slices:
        pixels = image.pixel_array.astype(int)
        pixels[:3] = stored
        image.PixelData = pixels.astype("<i2").tobytes()
        image.file_meta.TransferSyntaxUID = syntax
        if stated:
            image.add_new("PixelPaddingValue", "SS" if stated < 0 else "US", stated)
    scan = read_scan(save(slices, tmp_path))
    assert np.abs(scan.voxels - truth).max() <= 24
    assert scan.warnings == ()


def test_a_padding_value_that_tissue_has_is_ignored(tmp_path):
    slices = series(FEW, signed=True)
    for image in slices:
        image.add_new("PixelPaddingValue", "SS", 40)
    assert np.array_equal(read_scan(save(slices, tmp_path)).voxels, expected(slices))


@pytest.mark.parametrize("syntax", COMPRESSED)
@pytest.mark.parametrize("damage", ["file cut", "frame cut", "frame replaced", "wrong size"])
def test_a_damaged_compressed_slice_is_named(tmp_path, capfd, syntax, damage):
    slices = [compress(image, syntax, tmp_path) for image in series(FEW)]
    frame = next(generate_frames(slices[2].PixelData, number_of_frames=1))
    if damage == "frame cut":
        slices[2].PixelData = encapsulate([frame[: len(frame) // 4 * 2]])
    elif damage == "frame replaced":
        slices[2].PixelData = encapsulate([bytes(range(200)) + frame[-4:]])
    elif damage == "wrong size":
        for image in slices[2:]:
            image.Rows = 50
    path = save(slices, tmp_path) / "002.dcm"
    if damage == "file cut":
        path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ScanError, match=r"002\.dcm"):
        read_scan(tmp_path)
    assert capfd.readouterr().err == ""
