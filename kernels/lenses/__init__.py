"""Lens models. Each takes a ray to an ideal image plane; distortion and focal length follow.

A model is a module, listed in MODELS, that gives:
    NAME
    COEFFICIENTS          its distortion coefficients in OpenCV's order, each with its lens column
    HORIZON, MAX_RADIUS   how far out in the plane the rays at 90° and its widest ones land
    IS_PANORAMA           whether its image is the whole sphere: it wraps round and has no unknowns
    to_plane(x, y, z)     where a point lands; written for kernels and NumPy arrays alike
    slope(point, ideal)   the 2×3 derivative of that by the point
    sees(point)           whether the point lands in the plane at all
    from_plane(ideal)     the direction that lands there
"""

from typecv_tk.kernels.lenses import equirectangular, fisheye, pinhole

MODELS = (pinhole, fisheye, equirectangular)
