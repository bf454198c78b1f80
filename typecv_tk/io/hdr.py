"""Brings HDR video (PQ and HLG, ITU-R BT.2100) to the colours of ordinary video."""

import functools

import cv2
import numpy as np

# Transfer characteristics, as ITU-T H.273 numbers them.
PQ, HLG = 16, 18

_WHITE_NITS = 203  # of a white sheet of paper (ITU-R BT.2408)
_KNEE = 0.6  # light up to this share of white is left as it is
_BT709_FROM_BT2020 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)


def to_standard_range(rgb: np.ndarray, transfer: int) -> np.ndarray:
    """BT.709 bytes from 16-bit BT.2020 RGB. The curve is fixed, so frames stay comparable."""
    light = cv2.transform(_light_table(transfer)[rgb], _BT709_FROM_BT2020)
    return _byte_table()[np.asarray(light, np.uint16)]


def linear(signal: np.ndarray, transfer: int) -> np.ndarray:
    """Light from 0 to 1: the display's for PQ, and the scene's for HLG."""
    if transfer == PQ:
        root = signal ** (1 / 78.84375)
        ratio = np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)
        return ratio ** (1 / 0.1593017578125)
    bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return np.where(signal <= 0.5, signal**2 / 3, bright)


@functools.cache
def _light_table(transfer: int) -> np.ndarray:
    """For each 16-bit signal, 16-bit linear light with the highlights rolled off."""
    signal = np.linspace(0, 1, 2**16)
    share = linear(signal, transfer)
    light = (10000 * share if transfer == PQ else 1000 * share**1.2) / _WHITE_NITS
    excess = np.maximum(light - _KNEE, 0)
    rolled = np.minimum(light, _KNEE) + excess / (1 + excess / (1 - _KNEE))
    return np.rint(65535 * rolled).astype(np.uint16)


@functools.cache
def _byte_table() -> np.ndarray:
    return np.rint(255 * np.linspace(0, 1, 2**16) ** (1 / 2.4)).astype(np.uint8)
