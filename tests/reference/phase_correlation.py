"""Phase correlation with NumPy's FFT."""

import numpy as np


def correlate(first, second):
    """(x, y, peak): the shift in pixels from the first square image to the second."""
    side = len(first)
    hann = np.sin(np.pi * (np.arange(side) + 0.5) / side) ** 2
    a, b = (
        np.fft.fft2((image - image.mean()) * np.outer(hann, hann), norm="ortho")
        for image in (first, second)
    )
    cross = b * a.conj()
    surface = np.fft.fftshift(np.fft.ifft2(cross / (abs(cross) + 0.05**2)).real)
    y, x = np.unravel_index(surface.argmax(), surface.shape)
    near = np.roll(surface, (1 - y, 1 - x), (0, 1))[:3, :3].clip(0)
    offset = np.array([near.sum(axis=0), near.sum(axis=1)]) @ [-1, 0, 1] / near.sum()
    return x - side // 2 + offset[0], y - side // 2 + offset[1], np.linalg.norm(near)
