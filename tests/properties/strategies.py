"""Awkward arguments, and the rule that every call must keep with them."""

import copy
import inspect
import os

import numpy as np
from hypothesis import event, settings
from hypothesis import strategies as st

import typecv_tk as tk

examples = settings(max_examples=int(os.environ.get("TYPECV_EXAMPLES", "40")))

WILD = (np.nan, np.inf, -np.inf, 1e300, -1e300, 1e30, 3e9, -1e6, 1e-300, 0.0)
_WALL = tk.samples.texture(size=(128, 128))

seeds = st.integers(0, 2**32 - 1)
generators = seeds.map(np.random.default_rng)


def mostly(usual, *rare):
    """`usual` three times in four, so that most calls get past their checks."""
    return st.sampled_from([usual] * (3 * len(rare)) + list(rare))


def some_of(**choices):
    """Keyword arguments: any of those named, each with one of its values."""
    return st.fixed_dictionaries({}, optional={k: st.sampled_from(v) for k, v in choices.items()})


def answer(call, *arguments, **keywords):
    """The result, or None for a refusal in the library's own words. No array may change."""
    arrays = [value for value in (*arguments, *keywords.values()) if isinstance(value, np.ndarray)]
    before = copy.deepcopy(arrays)
    try:
        found = call(*arguments, **keywords)
        event("answered")  # --hypothesis-show-statistics tells how often
        return found
    except tk.GeometryEstimationError:
        return None
    except ValueError as error:
        names = inspect.signature(call).parameters
        if type(error) is not ValueError or ": " not in str(error):
            raise
        assert any(name in str(error) for name in names), f"no argument is named in: {error}"
        return None
    finally:
        for array, original in zip(arrays, before, strict=True):
            np.testing.assert_array_equal(array, original)


def finite(*values):
    return all(np.isfinite(value).all() for value in values)


@st.composite
def spoiled(draw, values):
    """A float array as it is, or with a few wild entries."""
    values, rng = np.array(values, float), draw(generators)
    for _ in range(draw(mostly(0, 1, 3)) if values.size else 0):
        values.flat[rng.integers(values.size)] = draw(st.sampled_from(WILD))
    return values


@st.composite
def frames(draw, count, least=24):
    """Images of one size and format, most of them shifted views of one picture."""
    rng = draw(generators)
    sides = mostly(st.integers(least, 72), st.integers(0, least)).flatmap(lambda side: side)
    shape = draw(sides), draw(sides)
    channels = draw(mostly(None, 1, 3, 4))
    dtype = np.dtype(draw(st.sampled_from(["f4", "u1", "f8", "f8", "f2", ">u2", "i8", "?"])))
    scale = draw(mostly(1, 255, -1, 1e-12, 1e-30, 1e8, 1e15, 1e36)) if dtype.itemsize > 2 else 1
    images = []
    for _ in range(count):
        x, y = rng.integers(0, 4, 2)
        kinds = {
            "texture": _WALL[y:, x:][: shape[0], : shape[1]],
            "noise": rng.random(shape),
            "flat": np.full(shape, x / 3),
            "stripes": np.indices(shape)[1] // (1 + x) % 2,
            "dots": rng.random(shape) < 0.005,
        }
        image = kinds[draw(mostly(*kinds))].astype(float)
        if channels:
            image = np.repeat(image[..., None], channels, axis=2)
        if dtype.kind == "f":
            image = draw(spoiled(image * scale)) if dtype.itemsize == 8 else image * scale
        else:
            image = image > 0.5 if dtype.kind == "b" else image * (np.iinfo(dtype).max // 2)
        image = image.astype(dtype, order=draw(st.sampled_from("CF")))
        image.flags.writeable = False
        images.append(image)
    return [image[::-1] for image in images] if draw(st.booleans()) else images


@st.composite
def points_near(draw, image):
    """Points on, at the very edge of, and just off an image."""
    rng, size = draw(generators), np.flip(image.shape[:2])
    points = rng.uniform(-3, size + 3, (draw(st.integers(0, 12)), 2))
    on_edge = rng.choice([0, 1], points.shape) * size + rng.choice([-1, -0.5, 0], points.shape)
    points = draw(spoiled(np.where(rng.random(points.shape) < 0.2, on_edge, points)))
    return points[:, None] if draw(st.booleans()) else points


@st.composite
def masks(draw, image):
    share = draw(mostly(None, 0, 0.01, 0.7))
    return None if share is None else draw(generators).random(image.shape[:2]) < share
