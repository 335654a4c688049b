"""Pictures for keypoints to find, and views of them whose geometry is known."""

import cv2
import numpy as np
from PIL import Image

import cbir_tasks as cbir


def drawing(seed, width=400, height=300):
    """Overlapping disks and boxes of all sizes. No two seeds show the same thing."""
    random, pixels = np.random.default_rng(seed), np.full((2 * height, 2 * width, 3), 128, np.uint8)
    for radius in np.sort(6 / random.uniform(0.08, 1, 900))[::-1].astype(int).tolist():
        x, y = random.integers([2 * width, 2 * height]).tolist()
        color = random.integers(256, size=3).tolist()
        if random.random() < 0.5:
            cv2.circle(pixels, (x, y), radius, color, -1)
        else:
            box = cv2.boxPoints(((x, y), (3 * radius, radius), random.uniform(0, 180)))
            cv2.fillConvexPoly(pixels, box.astype(np.int32), color)
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)


SKEWED = np.array([[0.25, 0.15], [0.85, 0.25], [0.75, 0.9], [0.15, 0.7]])


def photo_of(pixels, corners=SKEWED):
    """The picture, dim and blurred, with its corners at these fractions of a cluttered photo."""
    height, width = pixels.shape[:2]
    frame = np.float32([[0, 0], [width, 0], [width, height], [0, height]])
    mapping = cv2.getPerspectiveTransform(frame, np.float32(corners * [640, 480]))
    photo = drawing(9999, 640, 480)
    cv2.warpPerspective(pixels, mapping, (640, 480), photo, borderMode=cv2.BORDER_TRANSPARENT)
    return (0.6 * cv2.GaussianBlur(photo, None, 0.8) + 20).astype(np.uint8)


def overlap(outline, expected):
    """The area that two convex polygons share, over that of their union."""
    first, second = (cv2.convexHull(np.float32(polygon)) for polygon in (outline, expected))
    shared = cv2.intersectConvexConvex(first, second)[0]
    return shared / (cv2.contourArea(first) + cv2.contourArea(second) - shared)


def box(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


def save(pixels, file):
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.ascontiguousarray(pixels)).save(file, quality=90)
    return file


def write_catalog(root):
    """A `store` of 12 pictures with details of three, and one of photos of them, `asked`."""
    for number in range(12):
        save(pixels := drawing(number), root / f"photos/{number}/picture.jpg")
        if number < 3:
            save(pixels[:150, 200:], root / f"photos/{number}/detail.jpg")
        elif number < 9:
            save(photo_of(pixels), root / f"queries/{number}/photo.jpg")
    save(photo_of(drawing(100)), root / "stranger.jpg")
    for source, store in (("photos", "store"), ("queries", "asked")):
        cbir.index(root / source, root / store, ["instances", "standard"], workers=0)
    return root
