"""K-means."""

from ..cases import Cases
from ..graph import op
from ..values import positive, reals


def cases() -> Cases:
    yield op.NearestNeighbors(reals(4, 2), reals(5, 2), 3)
    points = reals(9, 2)
    yield [op.KmeansPlusPlusInitialization(points, 3, 11, retries) for retries in (0, 2, -1)]
    distances = positive(9)
    yield [op.KMC2ChainInitialization(distances, seed) for seed in (1, 2, 3, 4)]
