"""The pyramids of a video's frames, each built once."""

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import images
from typecv_tk.errors import DeviceError
from typecv_tk.flow import arguments, pyramid, sparse
from typecv_tk.flow.pyramid import Pyramid
from typecv_tk.runtime import current_program


class PyramidStream:
    """Holds frames to one size, one backend and, while it serves, one scale of intensities."""

    def __init__(self, window: int, levels: int, for_following: bool = False):
        self._window, self._levels, self._for_following = window, levels, for_following
        self._program: object = None
        self._size_text = ""
        self._scale: images.Scale | None = None

    def take(self, name: str, frame: ArrayLike) -> tuple[Pyramid, np.ndarray]:
        """The next frame's pyramid, and the grey image that it was built from."""
        grey = arguments.grey_holding(name, frame, self._window)
        size_text = arguments.size_text(grey)
        if self._program is None:
            self._program, self._size_text = current_program(), size_text
        elif current_program() is not self._program:
            raise DeviceError(
                "the backend has changed or restarted since this tracker began: make a new one"
            )
        elif size_text != self._size_text:
            sizes = f"{size_text} but the one before was {self._size_text}"
            raise ValueError(f"{name} is {sizes}: give frames of one size")
        self._scale = images.scale_of(frame, like=self._scale)
        grey = self._scale.levels(grey)
        levels = pyramid.levels_that_fit(grey.shape, sparse.MIN_LEVEL_SIDE, self._levels)
        [built] = pyramid.build([grey], levels, lasting=True, for_following=self._for_following)
        return built, grey
