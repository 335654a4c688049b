import cv2
import numpy as np
import pytest

from cbir_tasks.descriptors.keypoints.extraction import keypoints, query_keypoints
from cbir_tasks.descriptors.keypoints.layout import Keypoints
from cbir_tasks.descriptors.tile import Tile
from cbir_tasks.neighbors.keypoints.index import KeypointIndex, Part
from cbir_tasks.neighbors.keypoints.postings import codes_of, invert
from cbir_tasks.neighbors.keypoints.verdicts import compare
from cbir_tasks.neighbors.keypoints.vocabulary import learn, sample_size
from tests.support.scenes import SKEWED, box, drawing, overlap, photo_of

WHOLE = box(0, 0, 1, 1)


def stored(pixels):
    return keypoints(Tile(pixels), 544, 170_000)


def asked(pixels):
    return Keypoints.unpack(query_keypoints(Tile(pixels), 544, 170_000))


class InMemory:
    at_hand = True

    def __init__(self, points):
        self.count, self.take = len(points), points.__getitem__


def index_of(points, cuts=(), vocabulary=None):
    codes = codes_of(points)
    vocabulary = vocabulary or learn(codes, len(codes))
    blocks = np.split(points, cuts)
    parts = [Part(InMemory(block), invert(vocabulary, block)) for block in blocks]
    return KeypointIndex(vocabulary, parts, np.arange(len(points)))


def ranked(index, pixels, wanted=10):
    return index.rank(asked(pixels), wanted, index.masks(index.covered))


@pytest.fixture(scope="module")
def points():
    return np.array([stored(drawing(seed)) for seed in range(40)])


@pytest.fixture(scope="module")
def index(points):
    return index_of(points)


def screenshot(pixels):
    screen = np.full((540, 960, 3), 245, np.uint8)
    for y in range(20, 540, 22):
        cv2.putText(screen, f"{y**9} lines of text {y**8}", (10, y), 0, 0.6, (0, 0, 0))
    screen[108:378, 480:840] = cv2.resize(pixels, (360, 270), interpolation=cv2.INTER_AREA)
    return screen


@pytest.mark.parametrize(
    ("alter", "there", "here"),
    [
        (photo_of, WHOLE, SKEWED),
        (lambda pixels: photo_of(pixels[:, ::-1].copy()), WHOLE, SKEWED),
        (np.rot90, WHOLE, WHOLE),
        (lambda pixels: pixels[30:150, 200:360], box(0.5, 0.1, 0.9, 0.5), WHOLE),
        (lambda pixels: pixels[150:, 199::-1], box(0, 0.5, 0.5, 1), WHOLE),
        (screenshot, WHOLE, box(0.5, 0.2, 0.875, 0.7)),
    ],
    ids=["skewed", "mirrored", "turned", "detail", "mirrored detail", "screenshot"],
)
def test_the_picture_is_found_verified_and_outlined(index, alter, there, here):
    found = ranked(index, alter(drawing(7)))
    assert found.rows[0] == 7 and found.distances[0] < 0.5 < found.distances[1]
    assert [row for row, match in found.matches.items() if match.verified] == [7]
    assert overlap(found.matches[7].outline, there) > 0.95
    assert overlap(found.matches[7].query_outline, here) > 0.95


def test_a_picture_that_is_not_there_verifies_nothing(index):
    for seed in range(100, 105):
        assert ranked(index, photo_of(drawing(seed))).distances.min() > 0.5
    assert len(ranked(index, np.zeros((50, 50, 3), np.uint8)).rows) == 0


@pytest.mark.parametrize("shared", [np.s_[:100, :130], np.s_[:75]], ids=["logo", "banner"])
def test_a_shared_part_matches_but_is_not_verified(shared):
    first, second = drawing(1), drawing(2)
    second[shared] = first[shared]
    match = compare(asked(second), Keypoints.unpack(stored(first)))
    assert match.clear >= 24 and not match.verified
    assert match.outline[:, 1].max() < 0.5


def test_an_empty_template_is_not_the_filled_one():
    filled, empty = drawing(1), drawing(1)
    empty[70:] = 255
    for query, picture in ((filled, empty), (empty, filled)):
        match = compare(asked(query), Keypoints.unpack(stored(picture)))
        assert match.clear >= 24 and not match.verified


def test_slides_with_one_title_and_other_text_are_not_the_same():
    random = np.random.default_rng(0)

    def slide():
        pixels = np.full((540, 720, 3), 250, np.uint8)
        pixels[:80] = 20, 60, 140
        cv2.putText(pixels, "Quarterly review 2026", (20, 55), 0, 1.3, (255, 255, 255), 2)
        cv2.putText(pixels, "The company's name - confidential", (20, 525), 0, 0.7, (90, 90, 90))
        for y in range(130, 250, 32):
            text = "".join(random.choice(list("abcdefghij klmnop qrstu"), 42))
            cv2.putText(pixels, text, (30, y), 0, 0.8, (0, 0, 0), 2)
        return pixels

    for first, second in ((slide(), slide()) for _ in range(3)):
        other, same = (compare(asked(first), Keypoints.unpack(stored(p))) for p in (second, first))
        assert same.verified and other.clear >= 24 and not other.verified


def test_any_number_of_copies_is_found(points):
    copies = index_of(np.concatenate([points, points[[7] * 90]]))
    found = ranked(copies, photo_of(drawing(7)), wanted=100)
    assert set(found.rows[found.distances < 0.5]) == {7, *range(40, 130)}


def test_parts_and_absent_images_change_no_answer(points, index):
    query = asked(photo_of(drawing(7)))
    allowed = np.arange(40) % 3 > 0
    divided = index_of(points, (1, 8, 8, 30))
    filtered = divided.rank(query, 10, divided.masks(allowed))
    alone = index_of(points[allowed], vocabulary=index.vocabulary)
    expected = alone.rank(query, 10, alone.masks(alone.covered))
    assert np.array_equal(filtered.rows, np.flatnonzero(allowed)[expected.rows])
    assert np.array_equal(filtered.distances, expected.distances)


def test_words_are_the_nearest_by_brute_force(points, index):
    centers, codes = index.vocabulary.centers, codes_of(points[:1])
    words = centers[1:].transpose(0, 2, 1).reshape(-1, 2)
    distances = np.bitwise_count(codes[:, None] ^ words).sum(axis=2)
    found = index.vocabulary.words(codes, 5, len(centers))
    assert np.array_equal(np.take_along_axis(distances, found, 1), np.sort(distances)[:, :5])


def test_lists_stay_as_short_in_a_collection_ten_times_the_size():
    def scanned(count):
        codes = np.random.default_rng(0).integers(0, 2**64, (count, 2), np.uint64)
        words = learn(codes[: sample_size(count)], count).words(codes, 1, 2)[:, 0]
        return np.bincount(words)[words].mean()

    assert scanned(300_000) < 1.3 * scanned(30_000)
