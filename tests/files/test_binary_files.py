from contextlib import suppress

import numpy as np
import pytest
import tifffile

import certify as ct
from certify.files import tiff
from certify.files.data import read_data

STACK = np.random.default_rng(0).integers(1, 4000, (5, 6, 7)).astype(np.uint16)


def frame_by_frame(path, **options):
    with tifffile.TiffWriter(path) as writer:
        for frame in STACK:
            writer.write(frame, **options)


WRITERS = {
    "plain": lambda path: tifffile.imwrite(path, STACK),
    "big-endian": lambda path: tifffile.imwrite(path, STACK, byteorder=">", bigtiff=True),
    "deflate": lambda path: tifffile.imwrite(path, STACK, compression="zlib"),
    "lzw": lambda path: tifffile.imwrite(path, STACK, compression="lzw"),
    "imagej": lambda path: tifffile.imwrite(path, STACK, imagej=True),
    "ome": lambda path: tifffile.imwrite(path, STACK, ome=True, metadata={"axes": "TYX"}),
    "appended": frame_by_frame,
    "bare pages": lambda path: frame_by_frame(path, metadata=None),
}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_a_stack_is_read_whole_or_refused_wherever_it_is_cut(tmp_path, write):
    path = tmp_path / "stack.TIF"
    write(path)
    np.testing.assert_array_equal(read_data(path), STACK)
    content, refused = path.read_bytes(), 0
    for length in range(0, len(content), 23):
        path.write_bytes(content[:length])
        refused += 1
        with suppress(ct.InputError):
            np.testing.assert_array_equal(read_data(path), STACK)
            refused -= 1
    assert refused > STACK.nbytes // 23


@pytest.mark.parametrize("bigtiff", [False, True])
def test_a_cut_inside_a_frames_tags_is_refused(tmp_path, bigtiff):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, STACK, compression="zlib", bigtiff=bigtiff)
    with tifffile.TiffFile(path) as file:
        lengths = range(file.pages[2].offset, file.pages[2].dataoffsets[0])
    content = path.read_bytes()
    for length in lengths:
        path.write_bytes(content[:length])
        with pytest.raises(ct.InputError, match="truncated"):
            read_data(path)


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_frames_under_a_stale_description_are_not_dropped_or_invented(tmp_path, compression):
    path = tmp_path / "a.tif"
    stale = {"description": '{"shape": [9, 6, 7]}', "metadata": None, "compression": compression}
    tifffile.imwrite(path, STACK, **stale)
    with pytest.raises(ct.InputError, match="truncated"):
        read_data(path)


def test_a_large_stack_is_mapped_or_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tiff, "MAX_DECODED_BYTES", 100)
    WRITERS["big-endian"](tmp_path / "a.tif")
    np.testing.assert_array_equal(read_data(tmp_path / "a.tif"), STACK)
    WRITERS["deflate"](tmp_path / "b.tif")
    with pytest.raises(ct.InputError, match="uncompressed"):
        read_data(tmp_path / "b.tif")


def test_a_huge_declared_image_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK[0], metadata=None)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages[0].tags[tag].overwrite(1_000_000)
    with pytest.raises(ct.InputError, match=r"truncated|declares"):
        read_data(tmp_path / "a.tif")


def test_colour_is_refused_unless_it_is_grey(tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, np.stack([STACK[0]] * 3, axis=-1), photometric="rgb")
    np.testing.assert_array_equal(read_data(path), STACK[0])
    tifffile.imwrite(path, np.stack(STACK[:3], axis=-1), photometric="rgb")
    with pytest.raises(ct.InputError, match="colour"):
        read_data(path)
    tifffile.imwrite(path, np.stack([STACK] * 2, axis=1), imagej=True)
    with pytest.raises(ct.InputError, match="one stack"):
        read_data(path)


def test_npy(tmp_path):
    path = tmp_path / "a.npy"
    np.save(path, np.asfortranarray(STACK[0].astype(">f4")))
    np.testing.assert_array_equal(read_data(path), STACK[0])
    np.testing.assert_array_equal(read_data(path, columns=[2, 1]), STACK[0][:, :2] @ [1j, 1])


def test_bad_npy_files(tmp_path):
    path = tmp_path / "a.npy"
    for array, cause in [(np.array([{}]), "pickled"), (np.array(["a"]), "no array of numbers")]:
        np.save(path, array)
        with pytest.raises(ct.InputError, match=cause):
            read_data(path)
    for shape in [(3,), (10**6, 10**6), (10**12, 10**12)]:
        with open(path, "wb") as file:
            header = {"descr": "<f8", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
        with pytest.raises(ct.InputError, match="truncated"):
            read_data(path)
