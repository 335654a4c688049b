"""Finding the same thing in another photo, in plain OpenCV and FAISS: the yardstick of `instances`.

RootSIFT as 128 bits, neighbors from an inverted file, votes that agree in turn and scale, and a
homography for the best 20.
"""

import cv2
import faiss
import numpy as np

BITS, SHORTLIST, FEWEST_INLIERS = 128, 20, 7


def extract(path, side, count):
    """Rows of x, y, size and angle, and their RootSIFT descriptors."""
    gray = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    if (scale := side / max(gray.shape)) < 1:
        gray = cv2.resize(gray, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    points, values = cv2.SIFT_create(2 * count, contrastThreshold=0.02).detectAndCompute(gray, None)
    if not points:
        return np.zeros((0, 4), np.float32), np.zeros((0, 128), np.float32)
    best = np.argsort([-p.response * p.size**0.5 for p in points])[:count]
    frames = np.array([(*p.pt, p.size, p.angle) for p in points], np.float32)
    return frames[best], np.sqrt(values[best] / np.maximum(values[best].sum(1, keepdims=True), 1))


class Index:
    def __init__(self, features):
        counts = np.array([len(frames) for frames, _ in features])
        self.counts, self.starts = counts, np.r_[0, np.cumsum(counts)]
        self.owner = np.repeat(np.arange(len(counts)), counts)
        self.frames, values = map(np.concatenate, zip(*features, strict=True))
        rng = np.random.default_rng(0)
        sample = values[rng.choice(len(values), 50_000)]
        self.mean = sample.mean(0)
        variances, axes = np.linalg.eigh(np.cov(sample.T))
        turn = np.linalg.qr(rng.standard_normal((BITS, BITS)))[0][:64]
        self.axes = (axes[:, -64:] / variances[-64:] ** 0.25 @ turn).astype(np.float32)
        self.codes = self.encode(values)
        self.lists = faiss.IndexBinaryIVF(faiss.IndexBinaryFlat(BITS), BITS, 2048)
        self.lists.cp.niter, self.lists.cp.max_points_per_centroid, self.lists.nprobe = 4, 40, 6
        self.lists.train(self.codes)
        self.lists.add(self.codes)

    def encode(self, values):
        return np.packbits((values - self.mean) @ self.axes > 0, axis=1)

    def best(self, frames, values):
        codes = self.encode(values)
        votes = self.votes(frames, codes)
        shortlist = np.argsort(-votes)[:SHORTLIST]
        inliers = np.array([self.inliers(image, frames, codes) for image in shortlist])
        scores = np.where(inliers >= FEWEST_INLIERS, inliers, 0) + votes[shortlist] / votes.max()
        return shortlist[scores.argmax()]

    def votes(self, frames, codes):
        distances, found = self.lists.search(codes, 12)
        margins = (distances[:, -1:] - distances) * (found[:, -1:] >= 0)
        ours, theirs = frames[np.nonzero(margins)[0]], self.frames[found[margins > 0]]
        turns = ((ours[:, 3] - theirs[:, 3]) % 360 // 45).astype(int)
        scales = np.clip(np.log2(ours[:, 2] / theirs[:, 2]) + 4, 0, 7.9).astype(int)
        bins, images = np.zeros((len(self.counts), 8, 9)), self.owner[found[margins > 0]]
        for a, b in np.ndindex(2, 2):
            np.add.at(bins, (images, (turns + a) % 8, scales + b), margins[margins > 0])
        return bins.max((1, 2)) / np.sqrt(self.counts + 50)

    def inliers(self, image, frames, codes):
        rows = slice(self.starts[image], self.starts[image + 1])
        distances, found = faiss.knn_hamming(self.codes[rows], codes, 2)
        clear = np.flatnonzero(distances[:, 0] < 0.85 * distances[:, 1])
        clear = clear[np.argsort(distances[clear, 0])]
        clear = clear[np.sort(np.unique(found[clear, 0], return_index=True)[1])]
        if len(clear) < 6:
            return 0
        theirs, ours = self.frames[rows][clear], frames[found[clear, 0]]
        turns, scales = ours[:, 3] - theirs[:, 3], np.log2(ours[:, 2] / theirs[:, 2])
        alike = abs((turns[:, None] - turns + 180) % 360 - 180) < 30
        alike &= abs(scales[:, None] - scales) < 0.7
        kept = alike[alike.sum(1).argmax()]
        if kept.sum() < 5:
            return 0
        start, end = theirs[kept, :2], ours[kept, :2]
        homography, mask = cv2.findHomography(start, end, cv2.USAC_FAST, 6.0, maxIters=300)
        return 0 if homography is None else len(np.unique(start[mask[:, 0] > 0] // 6, axis=0))
