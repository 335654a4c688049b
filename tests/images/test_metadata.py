"""The capture time and the camera, also for a store that an earlier decoder made."""

import shutil
from datetime import datetime

import imagecodecs
import numpy as np
import pytest
from PIL import ExifTags, Image

import cbir_tasks as cbir
from cbir_tasks.images import decoding, metadata, upgrading
from cbir_tasks.images.decoding import WorkingImage, decode
from cbir_tasks.images.formats import open_with_pillow
from cbir_tasks.indexing import results
from tests.images.test_decoding import PHOTO
from tests.images.test_formats import COLOR, WIDE
from tests.support.album import counts
from tests.support.ordinary_images import encode, tiff
from tests.web.test_api import serving

SMALL = PHOTO.resize((96, 64))


def shot(kind="JPEG", time="2021:03:04 05:06:07", maker="NIKON CORPORATION", model="NIKON D750"):
    import pillow_heif

    pillow_heif.register_heif_opener()
    tags, Tag = Image.Exif(), ExifTags.Base
    tags.update({Tag.Make: maker, Tag.Model: model, Tag.DateTime: "2030:01:01 00:00:00"})
    tags[ExifTags.IFD.Exif] = {Tag.DateTimeOriginal: time, Tag.SubsecTimeOriginal: "25"}
    tags[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N"}
    return encode(SMALL, kind, exif=tags.tobytes())


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF", "JXL"])
def test_every_format_tells_of_its_shot(kind):
    data = bytes(imagecodecs.jpegxl_encode_jpeg(shot())) if kind == "JXL" else shot(kind)
    assert decode(data)[3:] == (datetime(2021, 3, 4, 5, 6, 7, 250_000), "NIKON D750")


@pytest.mark.parametrize(
    ("given", "taken", "camera"),
    [
        (("0000:00:00 00:00:00", "Apple", "iPhone 12  "), None, "Apple iPhone 12"),
        (("    :  :     :  :  ", "", ""), None, None),
        (
            ("2021-03-04T05:06", "Eastman Kodak Company", "Kodak DC50\0x"),
            "2021-03-04 05:06",
            "Kodak DC50",
        ),
    ],
)
def test_untidy_tags(given, taken, camera):
    picture = decode(shot("JPEG", *given))
    assert (picture.taken and str(picture.taken)[:16], picture.camera) == (taken, camera)


def test_filters_the_page_and_a_users_own_column_of_that_name(tmp_path):
    (folder := tmp_path / "in").mkdir()
    for name, data in {"a": shot(), "b": shot(time="1999:01:02 03:04:05"), "c": shot()}.items():
        (folder / f"{name}.jpg").write_bytes(data)
    SMALL.save(folder / "d.png")
    cbir.index(folder, place := tmp_path / "store", workers=0)
    store = cbir.open_store(place)
    assert store.columns == ["path", "size", "modified", "width", "height", "taken", "camera"]
    assert store.select(where=["taken = 2021-03-04", "camera ~ nikon"]).tolist() == [0, 2]
    cbir.annotate(place, {"path": ["b.jpg"], "camera": ["mine"]})
    assert store.latest().select(where=["camera = mine", "exif:camera ~ d750"]).tolist() == [1]
    with serving(place) as site:
        (item,) = site("api/images", where="taken < 2000-01-01").json["images"]
    assert (item["taken"][:19], item["camera"]) == ("1999-01-02T03:04:05", "NIKON D750")


@pytest.mark.parametrize("prepare", [(), "rerank"])
def test_an_upgrade_adds_them_and_computes_only_what_decodes_otherwise(
    tmp_path, monkeypatch, prepare
):
    def first_decoder(data):
        image = upgrading._in_eight_bits(open_with_pillow(data))
        return WorkingImage(*decoding.working_image(image)[:3])

    (folder := tmp_path / "in").mkdir()
    dark, whole = tiff(WIDE * 16, **COLOR), encode(PHOTO, "JPEG", quality=95)
    files = {"a.jpg": shot(), "full.tif": tiff(WIDE * 257, **COLOR), "dark.tif": dark}
    files |= {"twin.tif": dark, "zeros.jpg": whole[:9000] + bytes(len(whole) - 9002) + whole[-2:]}
    for name, data in files.items():
        (folder / name).write_bytes(data)
    with monkeypatch.context() as release:
        release.setattr(decoding, "decode", first_decoder)
        release.setattr(results, "DECODER_VERSION", 1)
        cbir.index(folder, place := tmp_path / "store", prepare=prepare, workers=0)
    before = cbir.open_store(place)
    assert (len(before), before.table("taken")[0].null_count) == (5, 5)
    monkeypatch.setattr("cbir_tasks.search.view_updates.LASTING_IMAGES", 1)

    shutil.copy(folder / "dark.tif", folder / "later.tif")
    summary = cbir.index(folder, place, workers=0)
    assert counts(summary) == {"added": 1, "unchanged": 4, "damaged": 1, "computed": 1}
    cbir.index(folder, tmp_path / "fresh", workers=0)
    ours, fresh = cbir.open_store(place), cbir.open_store(tmp_path / "fresh")
    assert ours.table().equals(fresh.table())
    np.testing.assert_array_equal(ours.features().compute(), fresh.features().compute())
    assert ours.query(dark, k=3)["distance"].to_pylist() == [0, 0, 0]
    assert cbir.index(folder, place, workers=0)["snapshot"] == summary["snapshot"]


def test_tags_are_those_that_pillow_reads(data):
    for file in [*(data / "camera").iterdir(), data / "formats/kodak.kdc"]:
        with Image.open(file) as image:
            theirs = dict(tags := image.getexif()) | tags.get_ifd(ExifTags.IFD.Exif)
            ours = metadata.read_tags(image.info.get("exif") or file.read_bytes())
        assert ours.keys() == theirs.keys() & metadata._WANTED
        for tag, value in ours.items():
            text = isinstance(value, bytes) and value.partition(b"\0")[0].decode()
            assert theirs[tag] == value or theirs[tag].rstrip("\0") == text


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("big", [False, True])
def test_every_kind_of_tiff_header_and_any_garbage(order, big):
    tags = [(271, "s", 0, "HP"), (272, "s", 0, "ScanJet 5p of 1997"), (274, "H", 1, 6)]
    data = tiff(WIDE[:2, :3], byteorder=order, bigtiff=big, extratags=tags, **COLOR)
    assert decode(data)[1:] == (2, 3, None, "HP ScanJet 5p of 1997")
    random = np.random.default_rng(0)
    for _ in range(300):
        garbage = bytearray(data[: random.integers(1, 400)])
        garbage[random.integers(len(garbage))] = random.integers(256)
        found = metadata.read_tags(bytes(garbage))
        assert metadata.taken(found) is None and len(metadata.camera(found) or "") <= 201
