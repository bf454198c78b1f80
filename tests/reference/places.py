"""GPS logs, EXIF and control lists for the rendered scenes, whose unit is taken for ten metres."""

import shutil

import numpy as np
from PIL import Image
from PIL.ExifTags import GPS, IFD

from tests.reference.footage import CAMERA, Take

METRES = 10
# Latitude, longitude and height of the scenes' origin.
PLACE = np.array([-33.912345, 151.254321, 1234.0])
# Metres to a degree of latitude and of longitude there, on WGS 84 and at that height.
_SIN2, _A, _E2 = np.sin(np.radians(PLACE[0])) ** 2, 6378137.0, 0.00669437999014
_ACROSS = _A / np.sqrt(1 - _E2 * _SIN2)
_RADII = np.array([_ACROSS * (1 - _E2) / (1 - _E2 * _SIN2), _ACROSS]) + PLACE[2]
PER_DEGREE = np.append(np.radians(_RADII) * [1, np.sqrt(1 - _SIN2)], 1)


def on_earth(points_m):
    """Latitudes, longitudes and heights. So near the origin the Earth is flat to 2 mm."""
    return PLACE + np.asarray(points_m)[..., [1, 0, 2]] / PER_DEGREE


def in_scene(found, points):
    """Points of a georeferenced map, in metres from the scenes' origin."""
    places = found.georeference.to_crs(points, "EPSG:4326")[..., [1, 0, 2]]
    return ((places - PLACE) * PER_DEGREE)[..., [1, 0, 2]]


def path_m(take):
    return METRES * np.array([pose.center for pose in take.poses])


def subtitles(points_m, fps=2):
    def stamp(frame):
        return f"00:{frame // fps // 60:02}:{frame // fps % 60:02},{frame % fps * 1000 // fps:03}"

    return "".join(
        f'{n + 1}\n{stamp(n)} --> {stamp(n + 1)}\n<font size="28">[iso: 100]'
        f" [latitude: {latitude:.8f}] [longitude: {longitude:.8f}]"
        f" [rel_alt: 1.000 abs_alt: {height:.3f}] </font>\n\n"
        for n, (latitude, longitude, height) in enumerate(on_earth(points_m))
    )


def logged(take, folder, points_m=None):
    """A copy of a take, with a log beside it."""
    folder.mkdir(exist_ok=True)
    video = folder / take.path.name
    shutil.copy(take, video)
    video.with_suffix(".SRT").write_text(subtitles(path_m(take) if points_m is None else points_m))
    return Take(video, take.poses)


def exif_at(point_m, **more):
    def parts(degrees):
        minutes, seconds = divmod(abs(float(degrees)) * 3600, 60)
        return minutes // 60, minutes % 60, round(seconds, 6)

    (latitude, longitude, height), exif = on_earth(point_m), Image.Exif()
    tags = {"GPSLatitudeRef": "S", "GPSLatitude": parts(latitude), "GPSAltitude": float(height)}
    tags |= {"GPSLongitudeRef": "E", "GPSLongitude": parts(longitude)} | more
    exif[IFD.GPSInfo] = {GPS[name]: value for name, value in tags.items() if value is not None}
    return exif


def control_list(points_m, takes, step=3):
    """Lines of a gcp_list.txt, with each point marked in every few frames."""
    return ["EPSG:4326"] + [
        f"{longitude:.10f} {latitude:.10f} {height:.4f} {x:.3f} {y:.3f}"
        f" {take.path.stem}_{frame:06}.jpg p{number}"
        for number, point in enumerate(points_m)
        for latitude, longitude, height in [on_earth(point)]
        for take in takes
        for frame in range(0, len(take.poses), step)
        for x, y in CAMERA.project(take.poses[frame].apply([np.divide(point, METRES)]))
        if 0 < x < CAMERA.width - 1 and 0 < y < CAMERA.height - 1
    ]
