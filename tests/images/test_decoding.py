import io

import numpy as np
import pytest
import skimage
from PIL import Image

import cbir_tasks as cbir
from cbir_tasks.errors import BadImageError
from cbir_tasks.files.names import to_name
from cbir_tasks.images.decoding import decode, from_array
from cbir_tasks.sources import limits
from tests.support.ordinary_images import encode, jpeg, tiff, turned, write_corpus

PHOTO = Image.fromarray(skimage.data.coffee()).resize((384, 256))


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ordinary")
    # A soft photograph, so that what lossy formats lose stays far below the tolerance.
    PHOTO.resize((192, 128)).save(folder / "photo.png")
    write_corpus(folder / "photo.png", folder / "files")
    return folder / "files"


def error(pixels, expected):
    assert pixels.shape == np.shape(expected)
    return np.abs(pixels.astype(int) - expected).mean()


@pytest.mark.parametrize("group", ["same", "gray", "alpha"])
def test_every_ordinary_file_shows_its_reference(corpus, group):
    reference = np.asarray(Image.open(corpus / group / "reference.png"))
    files = [file for file in (corpus / group).rglob("*") if file.is_file()]
    for file in files:
        picture = decode(file.read_bytes())
        assert error(picture.pixels, reference) < 4, file
        assert picture[1:3] == ((3072, 2048) if "8x" in file.name else (384, 256)), file


def test_every_listed_file_is_indexed_or_skipped_with_a_reason(corpus, tmp_path):
    summary = cbir.index(corpus, tmp_path, ["standard", "tiles", "texture-shape"], workers=0)
    store = cbir.open_store(tmp_path)
    reasons = dict(zip(*store.skipped().to_pydict().values(), strict=True))
    assert reasons.keys() == {f"bad/{file.name}" for file in (corpus / "bad").iterdir()}
    assert "pixels" in reasons["bad/30000x30000.png"]
    assert "truncated" in reasons["bad/half.jpg"]
    wanted = {f for f in corpus.rglob("*") if f.is_file() and "ignored" not in f.parts}
    listed = store.table()["path"].to_pylist() + store.skipped()["path"].to_pylist()
    assert {corpus / to_name(path) for path in listed} == wanted
    assert summary["added"] + summary["skipped"] == len(wanted)
    for recipe in store.recipes:
        for scaled in (False, True):
            assert np.isfinite(store.features(recipe, scaled=scaled).compute()).all()


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize(
    ("size", "working"),
    [
        ((767, 512), (767, 512)),
        ((768, 512), (384, 256)),
        ((1100, 4000), (275, 1000)),
        ((6200, 4100), (388, 257)),
    ],
)
def test_the_working_size_depends_on_the_file_alone(kind, size, working):
    picture = decode(encode(Image.new("L", size), kind))
    assert picture.pixels.shape[1::-1] == working
    assert picture[1:3] == size


@pytest.mark.parametrize("size", [(384, 256), (801, 555), (1700, 1101), (3300, 2101), (9, 9)])
@pytest.mark.parametrize(
    "options", [{}, {"progressive": True}, {"subsampling": 0}, {"keep_rgb": True}]
)
def test_sound_and_bent_jpegs_decode_to_the_same_pixels(size, options):
    sound = jpeg(PHOTO.resize(size), **options)
    bent = sound[:-2] + b"junk" * 99 + sound[-2:]
    picture, pixels = Image.open(io.BytesIO(sound)), decode(sound).pixels
    picture.draft(None, (384, 256))
    assert error(pixels, picture) == 0
    assert error(decode(bent).pixels, pixels) == 0


def test_a_200_megapixel_photo_is_read():
    assert decode(encode(Image.new("L", (16320, 12240)), "JPEG"))[1:3] == (16320, 12240)


def test_too_many_bytes_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 100)
    with pytest.raises(BadImageError, match="over the limit of 100"):
        decode(jpeg(PHOTO))


def test_postscript_is_never_interpreted():
    with pytest.raises(BadImageError, match="supported format"):
        decode(encode(PHOTO, "EPS"))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_damaged_files_fail_only_as_bad_images():
    random, outcomes = np.random.default_rng(0), set()
    for kind in ("JPEG", "PNG", "GIF", "WEBP", "TIFF", "BMP"):
        sound = encode(PHOTO.resize((48, 32)), kind)
        for _ in range(30):
            data = bytearray(sound[: random.integers(20, 2 * len(sound))])
            data[random.integers(0, min(len(data), 200))] ^= int(random.integers(1, 256))
            try:
                outcomes.add(decode(bytes(data)).pixels.ndim)
            except BadImageError:
                outcomes.add("refused")
    assert outcomes == {3, "refused"}


@pytest.mark.parametrize("bits", [12, 16])
def test_deep_gray_keeps_its_brightness(bits):
    dark = np.asarray(PHOTO.convert("L")) // 3
    assert error(decode(tiff(dark.astype(np.uint16) << bits - 8)).pixels[..., 0], dark) == 0


def test_a_crop_is_of_the_upright_picture_at_full_detail():
    large = PHOTO.resize((1536, 1024))
    pixels = decode(turned(large, 6, "JPEG", quality=95), (0.5, 0, 1, 0.5)).pixels
    assert error(pixels, large.crop((768, 0, 1536, 512)).reduce(2)) < 2


def test_arrays_of_every_usual_type_give_the_same_pixels():
    rgb = np.asarray(PHOTO)
    opaque = np.dstack([rgb, np.full(rgb.shape[:2], 255, np.uint8)])
    for array in (
        rgb / 255,
        rgb.astype(np.float32),
        rgb.astype(int),
        rgb.astype(np.uint16) * 257,
        opaque,
    ):
        assert error(from_array(array).pixels, rgb) == 0
    with pytest.raises(BadImageError, match="channels last"):
        from_array(rgb.transpose(2, 0, 1))


def test_a_users_picture_is_left_as_it_was(sample_store):
    picture = Image.open(io.BytesIO(turned(PHOTO.resize((1536, 1024)), 6, "JPEG")))
    assert len(sample_store.query(picture)) == 10
    assert picture.size == (1024, 1536)
