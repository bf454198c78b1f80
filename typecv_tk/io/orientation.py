"""The eight ways in which a picture may be stored turned or mirrored."""

from typing import NamedTuple

import cv2
import numpy as np


class Orientation(NamedTuple):
    """What makes a stored picture upright: first swap its axes, then reverse them."""

    swap: bool = False
    reverse_x: bool = False
    reverse_y: bool = False

    @classmethod
    def from_exif(cls, tag: object) -> "Orientation":
        """From EXIF's orientation, 1 to 8. Anything else counts as upright."""
        return cls(tag in (5, 6, 7, 8), tag in (2, 3, 6, 7), tag in (3, 4, 7, 8))

    @classmethod
    def from_display_matrix(cls, matrix: np.ndarray) -> "Orientation":
        """From a video's nine numbers, which show (x, y) at (a·x + c·y, b·x + d·y)."""
        a, b, _, c, d = matrix[:5].tolist()
        if abs(b) > abs(a):
            return cls(True, c < 0, b < 0)
        return cls(False, a < 0, d < 0)

    def size(self, size: tuple[int, int]) -> tuple[int, int]:
        """The upright size for a stored one, and the other way round."""
        return (size[1], size[0]) if self.swap else size

    def view(self, stored: np.ndarray) -> np.ndarray:
        """An upright view of an array of any type. Copying it is slower than `upright`."""
        picture = stored.swapaxes(0, 1) if self.swap else stored
        return picture[:: -1 if self.reverse_y else 1, :: -1 if self.reverse_x else 1]

    def upright(self, stored: np.ndarray) -> np.ndarray:
        """A new, contiguous, upright array, of a type that OpenCV knows."""
        picture = cv2.transpose(stored) if self.swap else stored.copy()
        if self.reverse_x:
            cv2.flip(picture, 1, picture)
        if self.reverse_y:
            cv2.flip(picture, 0, picture)
        return picture
