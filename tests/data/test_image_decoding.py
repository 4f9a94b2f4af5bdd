"""One rule for turning image files into pixels."""

import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image
from sample_data import band_names, bands, photo, refusal, save

from incseg.data.images import decode_image, find_images
from incseg.data.reading import read_image
from incseg.data.scan import open_dataset
from incseg.errors import UserError

# How a viewer shows an array that is stored with each EXIF orientation.
SHOWN = {
    1: lambda pixels: pixels,
    2: np.fliplr,
    3: lambda pixels: np.rot90(pixels, 2),
    4: np.flipud,
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: lambda pixels: np.rot90(pixels, -1),
    7: lambda pixels: np.rot90(pixels.swapaxes(0, 1), 2),
    8: np.rot90,
}


def tagged(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


def png_claiming(width, height):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(b"")) + chunk(b"IEND", b"")


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [
        *(("png", mode) for mode in ("L", "LA", "P", "RGB", "RGBA")),
        *(("jpg", mode) for mode in ("L", "RGB", "CMYK")),
        *(("tif", mode) for mode in ("RGB", "RGBA", "CMYK")),
        *(("webp", "RGB"), ("bmp", "RGB"), ("gif", "L")),
    ],
)
def test_every_kind_of_file_gives_rgb_bytes(suffix, mode, tmp_path):
    pixels = decode_image(save(tmp_path / f"a.{suffix}", Image.new("RGB", (5, 3), (102, 102, 102)).convert(mode)))
    assert (pixels.shape, pixels.dtype) == ((3, 5, 3), np.uint8)
    assert np.allclose(pixels, 102, atol=2)


@pytest.mark.parametrize(
    ("file", "values", "dtype"),
    [
        ("a.png", (0, 40_000), np.uint16),
        ("a.tif", (0, 40_000), np.uint16),
        ("a.tif", (0, 2_500), np.uint16),  # a 12-bit camera
        ("a.tif", (0, 0.61), np.float32),
    ],
)
def test_deep_images_are_scaled_not_clipped(file, values, dtype, tmp_path):
    pixels = decode_image(save(tmp_path / file, bands(*values, dtype=dtype)))
    assert (pixels[0, 0].tolist(), pixels[0, -1].tolist()) == ([0] * 3, [156] * 3)


def test_values_that_cannot_be_scaled_are_refused(tmp_path):
    with pytest.raises(UserError, match=r"a\.tif has values outside"):
        decode_image(save(tmp_path / "a.tif", bands(-3, 7, dtype=np.float32)))


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", SHOWN)
def test_images_are_upright_in_training_and_prediction_alike(orientation, suffix, tmp_path, caplog):
    stored = np.zeros((40, 64), np.uint8)
    stored[:16, :16] = 255
    path = save(tmp_path / f"images/a.{suffix}", stored, exif=tagged(orientation))
    shown = SHOWN[orientation](stored)
    save(tmp_path / "masks/a.png", shown.copy())
    dataset = open_dataset(tmp_path)
    assert dataset.samples["a"].size == shown.shape
    assert np.array_equal(read_image(dataset, "a")[..., 0] > 127, shown > 127)
    assert np.array_equal(read_image(dataset, "a"), decode_image(path))
    assert (f"EXIF tag (1): images/a.{suffix}" in caplog.text) == (orientation != 1)


def test_a_mask_with_its_images_tag_is_turned_too(tmp_path):
    save(tmp_path / "images/0.jpg", photo(0), exif=tagged(3))
    save(tmp_path / "masks/0.png", bands(0, 1), exif=tagged(3))
    assert band_names(open_dataset(tmp_path)) == ["1", "background"]


def test_a_size_mismatch_is_an_error_with_its_cause(tmp_path):
    save(tmp_path / "images/turned.jpg", photo(0), exif=tagged(6))
    save(tmp_path / "images/larger.jpg", photo(1, (48, 64)))
    for name in ("turned", "larger"):
        save(tmp_path / f"masks/{name}.png", bands(0, 1))
    larger, turned = refusal(tmp_path).splitlines()[1:]
    assert "masks/larger.png is 32×24, but images/larger.jpg is 64×48. Labels are never resized" in larger
    assert "orientation tag" in turned


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_cut_in_half_is_found_before_training(progressive, tmp_path):
    save(tmp_path / "cat/good.jpg", photo(0))
    path = save(tmp_path / "cat/cut.jpg", photo(1, (128, 128)), progressive=progressive)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert "cat/cut.jpg is damaged or cut short" in refusal(tmp_path)
    with pytest.raises(UserError, match=r"cut\.jpg is damaged"):
        decode_image(path)


@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>"])
def test_what_is_no_image_is_named(content, tmp_path):
    with pytest.raises(UserError, match=r"a\.jpg is not a readable JPEG"):
        decode_image(save(tmp_path / "a.jpg", content))


@pytest.mark.parametrize("side", [15_000, 1_000_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_huge_images_are_refused_from_their_header(side, tmp_path):
    with pytest.raises(UserError, match=r"a\.png is over the limit of 200 megapixels"):
        decode_image(save(tmp_path / "a.png", png_claiming(side, side)))


def test_find_images_is_recursive_sorted_and_skips_hidden_files(tmp_path):
    for file in ("b.JPG", "a/c.Png", ".hidden.jpg", ".cache/d.jpg", "notes.txt"):
        save(tmp_path / file, b"")
    assert find_images(tmp_path) == [tmp_path / "a/c.Png", tmp_path / "b.JPG"]
