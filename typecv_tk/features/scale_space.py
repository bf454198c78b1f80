"""The scale spaces of same-sized images on the device, and the kernels that read them."""

import numpy as np

from typecv_tk.kernels import descriptors, keypoints, scale_space
from typecv_tk.kernels.schedule import on_cpu
from typecv_tk.kernels.types import f32, i32, u8, u32, vec2, vec3i, vec4
from typecv_tk.runtime import download, empty, upload, zeros

# The fields of `kernels.keypoints.Keypoint`.
KEYPOINT = np.dtype(
    [
        ("point", np.float32, 2),
        ("sigma", np.float32),
        ("response", np.float32),
        ("image", np.int32),
        ("octave", np.int32),
        ("sample", np.int32),
    ]
)

_MIN_OCTAVE_SIDE = 2 * keypoints.BORDER + 2
MIN_IMAGE_SIDE = _MIN_OCTAVE_SIDE // 2

# What a batch's scale spaces may take: a CPU's last cache, or a small share of a GPU's memory.
_CPU_BATCH_BYTES = 32 << 20
_GPU_BATCH_BYTES = 768 << 20
# Room for keypoints at first; richly textured images have about one in 25 pixels.
_PIXELS_PER_KEYPOINT = 24


class ScaleSpace:
    """Buffers that serve one batch of `batch_size` images after another. Use under `on_device`."""

    def __init__(self, height: int, width: int, image_count: int):
        self.octaves: list[tuple[int, int, int]] = []
        self.stride = 0
        columns, rows = 2 * width, 2 * height
        while min(columns, rows) >= _MIN_OCTAVE_SIDE:
            self.octaves.append((self.stride, columns, rows))
            self.stride += scale_space.LEVELS * columns * rows
            columns, rows = (columns + 1) // 2, (rows + 1) // 2

        budget = _CPU_BATCH_BYTES if on_cpu() else _GPU_BATCH_BYTES
        self.batch_size = max(1, min(budget // (4 * self.stride), image_count))
        self.space = empty(self.batch_size * self.stride, f32)
        scratch_rows = -(-2 * height // (scale_space.BAND if on_cpu() else 1))
        padded_width = 2 * (width + scale_space.MARGIN)
        self._scratch = empty(self.batch_size * scratch_rows * padded_width, f32)
        room = self.batch_size * height * width // _PIXELS_PER_KEYPOINT
        self._keypoints = empty(room, keypoints.Keypoint)

    def build(self, images: list[np.ndarray]) -> None:
        """Blur a batch of grey images, all uint8 or all float32."""
        element, unit = (u8, 1 / 255) if images[0].dtype == np.uint8 else (f32, 1.0)
        pixels = upload(np.concatenate(images, axis=None), element)
        batch = (len(images), self.stride)
        scale_space.start_first_octave(
            pixels, unit, self.space, self._scratch, *batch, self.octaves[0]
        )
        for number, octave in enumerate(self.octaves):
            if number:
                scale_space.start_octave(self.space, *batch, self.octaves[number - 1], octave)
            scale_space.fill_octave(self.space, self._scratch, *batch, octave)

    def find_keypoints(self, thresholds: list[float]) -> np.ndarray:
        """`KEYPOINT` records in no fixed order, given the least response for each image."""
        arrays = (self.space, upload(thresholds, f32))
        total = zeros(1, i32)
        for number, octave in enumerate(self.octaves):
            keypoints.find_keypoints(*arrays, self.stride, octave, number, self._keypoints, total)
        count = int(download(total)[0])
        if count > self._keypoints.shape[0]:
            self._keypoints = empty(count + count // 4, keypoints.Keypoint)
            return self.find_keypoints(thresholds)
        return download(self._keypoints)[:count].view(KEYPOINT)[:, 0]

    def orient(self, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Up to two angles for each keypoint, the stronger first: (keypoint's index, angle)."""
        if len(found) == 0:
            return np.zeros(0, int), np.zeros(0, np.float32)
        angles = empty(len(found), vec2)
        descriptors.orient(self.space, *self._planes_and_frames(found, 0.0), angles)
        angles = download(angles).ravel()
        places = np.flatnonzero(angles != descriptors.NO_ANGLE)
        return places // 2, angles[places]

    def describe(self, found: np.ndarray, angles: np.ndarray) -> np.ndarray:
        """The descriptors (N, 128) of keypoints turned by `angles`."""
        if len(found) == 0:
            return np.zeros((0, descriptors.LENGTH), np.uint8)
        words = empty(len(found) * descriptors.WORDS, u32)
        descriptors.describe(self.space, *self._planes_and_frames(found, angles), words)
        return download(words).view(np.uint8).reshape(-1, descriptors.LENGTH)

    def _planes_and_frames(self, found: np.ndarray, angles: np.ndarray | float) -> tuple:
        planes = np.array(self.octaves, np.int32).take(found["octave"], axis=0)
        within_plane = (found["sample"] - planes[:, 0]) % (planes[:, 1] * planes[:, 2])
        planes[:, 0] = found["image"] * self.stride + found["sample"] - within_plane
        frames = np.empty((len(found), 4), np.float32)
        frames[:, 0], frames[:, 1] = found["point"].T
        frames[:, 2], frames[:, 3] = found["sigma"], angles
        return upload(planes, vec3i), upload(frames, vec4)
