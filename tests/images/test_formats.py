"""Deep samples, every layout of TIFF, RAW, JPEG XL, and files that are a little or much broken."""

import io
import logging
import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, PngImagePlugin

from cbir_tasks.errors import BadImageError
from cbir_tasks.images import decoding, jpeg_xl
from cbir_tasks.images.decoding import decode
from cbir_tasks.images.upgrading import decoded_as_before
from tests.images.test_decoding import PHOTO, error
from tests.support.ordinary_images import encode, jpeg, tiff

RGB = np.asarray(PHOTO)
GRAY = np.asarray(PHOTO.convert("L"))
WIDE, MONO = RGB.astype(np.uint16), GRAY.astype(np.uint16)
PLANES = np.moveaxis(RGB, 2, 0)
COLOR, APART = {"photometric": "rgb"}, {"photometric": "rgb", "planarconfig": "separate"}
BANDS = {"photometric": "minisblack", "planarconfig": "contig"}


def with_value(array, value, where=(0, 0)):
    array = array.copy()
    array[where] = value
    return array


def pnm(values, most):
    kind = b"P6" if values.ndim == 3 else b"P5"
    return b"%s\n# A remark\n384 256\n%d\n" % (kind, most) + values.astype(">u2").tobytes()


def dng(preview=None, orientation=1):
    """A camera's file whose sensor saw PHOTO, with a small or a given preview."""
    sensor = np.asarray(PHOTO.resize((768, 512))) / 255
    linear = np.where(sensor < 0.081, sensor / 4.5, ((sensor + 0.099) / 1.099) ** (1 / 0.45))
    colors = np.tile([[0, 1], [1, 2]], (256, 384))
    values = (np.take_along_axis(linear, colors[..., None], 2)[..., 0] * 65535).astype(np.uint16)
    first = [(50706, "B", 4, (1, 4, 0, 0)), (274, "H", 1, orientation), (271, "s", 0, "Acme")]
    first += [(272, "s", 0, "One"), (36867, "s", 0, "2020:02:03 04:05:06")]
    pattern = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    with tifffile.TiffWriter(buffer := io.BytesIO()) as file:
        small = RGB[::8, ::8] if preview is None else preview
        packing = {} if preview is None else {"compression": "jpeg", "rowsperstrip": 9999}
        file.write(small, subfiletype=1, subifds=1, extratags=first, metadata=None, **packing)
        file.write(values, photometric="cfa", extratags=pattern, metadata=None)
    return buffer.getvalue()


SAME = {
    "planar 8": lambda: tiff(PLANES, **APART),
    "planar 16": lambda: tiff(PLANES.astype(np.uint16) * 257, **APART),
    "big-endian tiles": lambda: tiff(
        WIDE * 257, byteorder=">", tile=(64, 64), compression="zlib", **COLOR
    ),
    "BigTIFF": lambda: tiff(RGB, bigtiff=True, byteorder=">", **COLOR),
    "12 in 16": lambda: tiff(WIDE * 16, **COLOR),
    "hot pixel": lambda: tiff(with_value(WIDE * 4, 65535), **COLOR),
    "packed 12": lambda: tiff(WIDE * 16, bitspersample=12, **COLOR),
    "32 bits": lambda: tiff(RGB.astype(np.uint32) << 24, **COLOR),
    "half floats": lambda: tiff((RGB / 255).astype(np.float16), **COLOR),
    "floats to 255": lambda: tiff(with_value(RGB.astype(np.float32), np.inf), **COLOR),
    "small floats": lambda: tiff(with_value(RGB / 255 / 64, 9e9), **COLOR),
    "WebP inside": lambda: tiff(RGB, compression="webp", **COLOR),
    "JPEG inside": lambda: tiff(RGB, compression="jpeg", compressionargs={"level": 98}, **COLOR),
    "Pillow's JPEG inside": lambda: encode(PHOTO, "TIFF", compression="jpeg", quality=98),
    "three bands": lambda: tiff(RGB, **BANDS),
    "five bands": lambda: tiff(np.dstack([RGB, GRAY, GRAY]), **BANDS),
    "CMYK": lambda: encode(PHOTO.convert("CMYK"), "TIFF"),
    "YCbCr": lambda: encode(PHOTO.convert("YCbCr"), "TIFF"),
    "palette": lambda: encode(PHOTO.quantize(), "TIFF"),
    "Lab": lambda: encode(PHOTO.convert("LAB"), "TIFF"),
    "PNG 12 in 16": lambda: bytes(imagecodecs.png_encode(WIDE * 16)),
    "JPEG 2000 10 in 16": lambda: bytes(imagecodecs.jpeg2k_encode(WIDE * 4, codecformat="jp2")),
    "PPM 12 in 16": lambda: pnm(WIDE * 16, 65535),
    "PPM 10": lambda: pnm(WIDE * 4, 1023),
    "JPEG XL": lambda: bytes(imagecodecs.jpegxl_encode(RGB, level=98)),
    "JPEG XL 16": lambda: bytes(
        imagecodecs.jpegxl_encode(WIDE * 257, lossless=True, effort=1, usecontainer=True)
    ),
    "JPEG XL of a JPEG": lambda: bytes(imagecodecs.jpegxl_encode_jpeg(jpeg(PHOTO))),
}
GRAYS = {
    **{f"{8 + n} in 16": lambda n=n: tiff(MONO << n) for n in (0, 2, 4, 6, 8)},
    "hot pixel": lambda: tiff(with_value(MONO * 16, 65535)),
    "hot pixel in a PNG": lambda: bytes(imagecodecs.png_encode(with_value(MONO * 16, 65535))),
    "white is zero": lambda: tiff(255 - GRAY, photometric="miniswhite"),
    "white is zero, deep": lambda: tiff(
        (255 - MONO) * 257, photometric="miniswhite", byteorder=">"
    ),
    "doubles": lambda: tiff(GRAY / 255),
    "signed": lambda: tiff(MONO.astype(np.int16) * 16),
    "two bands": lambda: tiff(np.dstack([GRAY, 255 - GRAY]), **BANDS),
    "PGM": lambda: pnm(MONO * 16, 65535),
}


@pytest.mark.parametrize(("kind", "name"), [(k, n) for k, d in enumerate((SAME, GRAYS)) for n in d])
def test_each_layout_shows_the_photograph(kind, name):
    expected = np.dstack([GRAY] * 3) if kind else RGB
    assert error(decode((SAME, GRAYS)[kind][name]()).pixels, expected) < 3.5


@pytest.mark.parametrize(
    ("values", "layout"),
    [
        (RGB, COLOR | {"predictor": True, "extratags": [(274, "H", 1, 3)]}),
        (PLANES.astype(np.uint16) * 16, APART | {"byteorder": ">", "predictor": True}),
        (np.dstack([RGB // 2, GRAY]), COLOR | {"extrasamples": ["assocalpha"], "tile": (80, 80)}),
        (np.dstack([RGB, GRAY, GRAY]), BANDS),
        (MONO.astype(np.int16) - 99, {"bigtiff": True}),
        ((GRAY / 255).astype(np.float16), {}),
    ],
)
def test_lzw_changes_no_pixel(values, layout, capfd):
    packed, plain = tiff(values, compression="lzw", **layout), layout | {"predictor": None}
    assert np.array_equal(decode(packed).pixels, decode(tiff(values, **plain)).pixels)
    with pytest.raises(BadImageError):
        decode(packed[:-5000])
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "packbits", "jpeg"])
@pytest.mark.parametrize("tile", [None, (64, 64)])
def test_a_short_tiff_is_refused_unless_it_only_counts_too_many_bytes(compression, tile, caplog):
    caplog.set_level(logging.CRITICAL, "tifffile")  # As many programs do.
    data = tiff(RGB, compression=compression, tile=tile, **COLOR)
    for lost in (100, len(data) // 2):
        with pytest.raises(BadImageError, match="truncated"):
            decode(data[:-lost])
    with tifffile.TiffFile(buffer := io.BytesIO(data)) as file:
        counts = file.pages.first.tags["TileByteCounts" if tile else "StripByteCounts"]
        counts.overwrite([*counts.value[:-1], counts.value[-1] + 100])
    assert np.array_equal(decode(buffer.getvalue()).pixels, decode(data).pixels)


def test_a_tiff_with_a_short_strip_inside_is_refused():
    data = tiff(RGB, compression="lzw", rowsperstrip=32, **COLOR)
    with tifffile.TiffFile(buffer := io.BytesIO(data)) as file:
        counts = file.pages.first.tags["StripByteCounts"]
        counts.overwrite([counts.value[0] // 2, *counts.value[1:]])
    with pytest.raises(BadImageError, match="lacks pixels"):
        decode(buffer.getvalue())


def test_few_bits_negative_values_and_no_data():
    bits = GRAY > 128
    for data in (
        tiff(bits, photometric="minisblack"),
        encode(Image.fromarray(bits), "TIFF", compression="group4"),
    ):
        assert error(decode(data).pixels[..., 0], bits * 255) == 0
    assert error(decode(tiff(GRAY >> 4, bitspersample=4)).pixels[..., 0], (GRAY >> 4) * 17) == 0
    ramp = np.tile(np.arange(256), (256, 1))
    assert error(decode(tiff(ramp.astype(np.int16) * 8 - 1000)).pixels[..., 0], ramp) == 0
    left = np.s_[:, :100]
    for void, tags in (
        (np.nan, []),
        (-9999, [(42113, "s", 0, "-9999")]),
        (-3.4e38, [(42113, "s", 0, "-3.4e+38")]),
    ):
        data = tiff(with_value(ramp.astype(np.float32) / 255, void, left), extratags=tags)
        assert error(decode(data).pixels[..., 0], with_value(ramp, 255, left)) == 0


@pytest.mark.parametrize("kind", ["unassalpha", "assocalpha"])
def test_deep_alpha_lies_on_white(kind):
    alpha = np.tile(np.linspace(0, 1, 384), (256, 1))[..., None]
    colors = RGB / 255 * (alpha if kind == "assocalpha" else 1)
    data = tiff(
        (np.dstack([colors, alpha]) * 65535).astype(np.uint16), extrasamples=[kind], **COLOR
    )
    assert error(decode(data).pixels, RGB * alpha + 255 * (1 - alpha)) < 1


def test_the_shared_files(data):
    files = {file.stem: decode(file.read_bytes()) for file in (data / "formats").iterdir()}
    for name in (name for name in files if name.startswith("shapes") and "half" not in name):
        assert error(files[name].pixels, files["shapes_uncompressed"].pixels) < 1, name
    assert files["kodak"][1:3] == (768, 512) and files["kodak"].camera.startswith("Kodak")
    assert min(picture.pixels.std() for picture in files.values()) > 10


def test_raw_files_by_their_preview_or_else_by_their_sensor():
    developed = decode(dng())
    assert developed[1:3] == (768, 512) and developed.pixels.shape == (256, 384, 3)
    assert np.corrcoef(developed.pixels.mean(axis=2).ravel(), GRAY.ravel())[0, 1] > 0.9
    assert (str(developed.taken), developed.camera) == ("2020-02-03 04:05:06", "Acme One")
    turned = decode(dng(preview=255 - RGB, orientation=6))
    assert turned[1:3] == (512, 768)
    assert error(turned.pixels, np.rot90(255 - RGB, -1)) < 4


@pytest.mark.parametrize("size", [(8, 8), (256, 192), (640, 360), (513, 9), (7, 8200), (500, 400)])
@pytest.mark.parametrize("container", [False, True])
def test_the_size_of_a_jpeg_xl_is_known_before_it_is_decoded(size, container):
    data = bytes(
        imagecodecs.jpegxl_encode(np.zeros(size[::-1], np.uint8), effort=1, usecontainer=container)
    )
    assert jpeg_xl._size(dict(jpeg_xl._boxes(data))) == decode(data)[1:3] == size
    with pytest.raises(BadImageError, match="over the limit of 63 pixels"):
        decode(data, max_pixels=63)


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_is_whole_if_its_pixels_are(mode, options):
    data = jpeg(PHOTO.convert(mode), **options)
    half, end = len(data) // 2, data[-2:]
    for whole in (
        data[:-2],
        data[:-2] + bytes(4096) + end,
        data + bytes(4096),
        data[:-2] + bytes(4096),
    ):
        assert error(decode(whole).pixels, decode(data).pixels) == 0
    zeros = data[:half] + bytes(len(data) - half - 2)
    for lost in (zeros + end, zeros, data[:half] + bytes(4096) + data[half + 4096 :]):
        with pytest.raises(BadImageError, match="zeros in place of pixels"):
            decode(lost)
    for cut in (data[:half], *([] if "progressive" in options else [data[:half] + end])):
        with pytest.raises(BadImageError, match="truncated"):
            decode(cut)


def test_a_flat_jpeg_whose_codes_are_zeros_is_sound():
    data = jpeg(Image.new("RGB", (2000, 2000), "gray"), optimize=True)
    assert bytes(4096) in data
    assert decode(data)[1:3] == decode(data[:-2])[1:3] == (2000, 2000)


def test_a_png_with_long_metadata():
    texts = PngImagePlugin.PngInfo()
    texts.add_itxt("XML:com.adobe.xmp", "x" * 3_000_000, zip=True)
    plain, packed = encode(PHOTO, "PNG"), b"zTXtnote\0\0" + zlib.compress(bytes(3_000_000))
    chunk = struct.pack(">I", len(packed) - 4) + packed + struct.pack(">I", zlib.crc32(packed))
    for data in (
        encode(PHOTO, "PNG", pnginfo=texts),
        encode(PHOTO, "PNG", icc_profile=bytes(3_000_000)),
        plain[:-12] + chunk + plain[-12:],
    ):
        assert error(decode(data).pixels, RGB) == 0


@pytest.mark.parametrize("mode", ["RGBA", "P", "LA", "1"])
def test_stretches_give_the_pixels_of_the_whole(mode, monkeypatch):
    large = PHOTO.resize((1601, 1103)).convert("RGBA")
    large.putalpha(Image.radial_gradient("L").resize(large.size))
    data = encode(large.convert(mode), "PNG", compress_level=0)
    monkeypatch.setattr(decoding, "_STRETCH_PIXELS", 10**9)
    whole = decode(data).pixels
    monkeypatch.setattr(decoding, "_STRETCH_PIXELS", 50_000)
    assert error(decode(data).pixels, whole) == 0


MEASURE = """
import sys
from cbir_tasks.images.decoding import decode
peak = lambda: int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]) * 1024
data, before = sys.stdin.buffer.read(), peak()
picture = decode(data)
print((peak() - before) / (picture.width * picture.height))
"""


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_a_large_png_takes_four_bytes_a_pixel(mode):
    data = encode(Image.new(mode, (8000, 6000)), "PNG", compress_level=1)
    done = subprocess.run([sys.executable, "-c", MEASURE], input=data, capture_output=True)
    assert float(done.stdout) < 4.5


def test_reasons_name_the_cause_and_nothing_is_printed(capfd, caplog):
    lzw, raw = encode(PHOTO, "TIFF", compression="tiff_lzw"), dng()
    lab = encode(PHOTO.convert("LAB"), "TIFF", compression="tiff_lzw")
    for data, reason in [
        (tiff(RGB, **COLOR)[:9000], "truncated"),
        (lzw[:9000], "truncated or corrupt"),
        (lzw[:100] + b"\xff" * 5000 + lzw[5100:], "cannot be decoded: .*(?i:lzw|corrupt)"),
        (lab[:100] + b"\xff" * 5000 + lab[5100:], "cannot be decoded"),
        (tiff(GRAY.astype(np.complex64)), "no real numbers"),
        (raw[: len(raw) // 2], "sensor data is truncated"),
        (b"\x89PNG\r\n\x1a\n" + bytes(99), "a PNG whose header cannot be read"),
        (bytes(imagecodecs.png_encode(WIDE))[:9000], "cannot be decoded"),
        (bytes(imagecodecs.jpegxl_encode(RGB))[:999], "cannot be decoded"),
        (bytes(5000), "nothing but zeros"),
        (b"<!DOCTYPE html><h1>404", "a web page"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
    ]:
        with pytest.raises(BadImageError, match=reason):
            decode(data)
    assert (capfd.readouterr(), caplog.text) == (("", ""), "")


def test_which_files_release_0_1_0_decoded_as_today():
    alike = [jpeg(PHOTO), encode(PHOTO, "PNG"), tiff(RGB, **COLOR), tiff(WIDE * 257, **COLOR)]
    alike += [
        tiff(MONO * 16),
        tiff((GRAY / 255).astype("f4")),
        bytes(imagecodecs.png_encode(WIDE * 257)),
    ]
    alike += [SAME[name]() for name in ("CMYK", "palette", "Pillow's JPEG inside", "planar 8")]
    other = [SAME[name]() for name in ("planar 16", "12 in 16", "PNG 12 in 16")]
    other += [GRAYS[name]() for name in ("10 in 16", "hot pixel", "hot pixel in a PNG")]
    found = [decoded_as_before(data, decode(data).pixels) for data in alike + other]
    assert found == [True] * len(alike) + [False] * len(other)
