"""The backbone that `fit` uses unless it is given another."""

import statistics
from collections.abc import Sequence

from dss.config import DINOV2_SMALL
from dss.data.decode import UnreadableImage
from dss.data.pictures import Picture, open_picture

DEFAULT = DINOV2_SMALL
_SMALL_SIDE, _LARGE_SIDE = 154, 224


def default_side(pictures: Sequence[Picture]) -> int:
    """For the default backbone, whose own 518 pixels are too slow. Small images are not worth 224 either."""
    sides = []
    for picture in pictures[:: len(pictures) // 32 + 1]:
        try:
            sides.append(max(open_picture(picture, _LARGE_SIDE).size))
        except UnreadableImage:
            continue  # reported with the rest, when all are decoded
    return _LARGE_SIDE if sides and statistics.median(sides) >= _LARGE_SIDE else _SMALL_SIDE
