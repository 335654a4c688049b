"""What the two papers print."""

PAPERS = {
    "Nair": "Nair, Kumar and Shahabadkar: Content Based Image Retrieval Based on Colour and "
    "Texture Features Using Hog Descriptor",
    "Puviarasan": "Puviarasan, Bhavani and Vasanthi: Image Retrieval Using Combination of Texture "
    "and Shape Features",
}
# Classes in Wang's order. Nair et al., Table 1: precision of each method.
NAIR = {
    "tiles-color": (0.36, 0.27, 0.38, 0.45, 0.26, 0.30, 0.65, 0.19, 0.15, 0.24),
    "tiles-texture": (0.21, 0.35, 0.50, 0.22, 0.29, 0.24, 0.73, 0.25, 0.18, 0.29),
    "tiles-color-texture": (0.41, 0.32, 0.37, 0.66, 0.43, 0.39, 0.87, 0.35, 0.34, 0.31),
    "tiles": (0.66, 0.44, 0.44, 0.88, 1.00, 0.88, 1.00, 0.55, 0.33, 0.44),
}
# Puviarasan et al., Table 1: SC, NCC and PSNR for each number of clusters.
SEGMENTATION = {
    "k-means": {
        4: (1.1879, 0.6834, 34.4330),
        5: (1.2078, 0.7266, 35.4351),
        6: (1.5122, 0.7356, 35.5910),
        7: (1.6122, 0.7786, 35.6176),
        8: (1.7123, 0.7834, 35.8631),
    },
    "fuzzy-c-means": {
        4: (1.1255, 0.7155, 34.9834),
        5: (1.1121, 0.7456, 35.8901),
        6: (1.2345, 0.7255, 35.9961),
        7: (1.2522, 0.7534, 36.4567),
        8: (1.2671, 0.7678, 36.5632),
    },
}
# Table 2: precision under Euclidean and Hausdorff distance.
FEATURE_SETS = {
    "tamura": (0.63, 0.58),
    "haralick-14": (0.67, 0.64),
    "hu": (0.74, 0.71),
    "texture-shape": (0.89, 0.82),
}
# Table 3: each class's precision, then its recall, under the same two distances.
CLASSES = (
    (
        (0.764, 0.673, 0.721, 0.755, 0.734, 0.684, 0.630, 0.771, 0.624, 0.732),
        (0.645, 0.533, 0.682, 0.694, 0.673, 0.596, 0.590, 0.678, 0.540, 0.610),
    ),
    (
        (0.712, 0.641, 0.692, 0.708, 0.698, 0.651, 0.599, 0.743, 0.594, 0.692),
        (0.624, 0.511, 0.643, 0.649, 0.613, 0.545, 0.556, 0.624, 0.520, 0.596),
    ),
)
# A preset's suffix, its name in tables, and which of the paper's two distances it reads.
READINGS = (
    ("", "Euclidean", 0),
    ("-hausdorff", "Hausdorff, values", 1),
    ("-regions", "Hausdorff, regions", 1),
)
CUTOFFS = (20, 88, 100)
