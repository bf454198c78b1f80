"""Small rendered videos with known cameras, and how far a map is from them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

import typecv_tk as tk
from tests.reference.scenes import fit_similarity
from typecv_tk.io.video_writer import write_video

CAMERA = tk.Camera.centered(384, 216, 0.75)


@dataclass
class Take:
    path: Path
    poses: list

    def __fspath__(self):
        return str(self.path)


def arc(start_deg, end_deg, count, radius=9.0, height=3.0):
    """Round the middle of a scene, a little unsteadily."""
    poses = []
    for i, angle in enumerate(np.radians(np.linspace(start_deg, end_deg, count))):
        place = radius * np.cos(angle), radius * np.sin(angle), height + 0.3 * np.sin(5 * angle)
        poses.append(tk.samples.look_at(place, (0.3 * np.sin(i), 0, 1.2 + 0.2 * np.cos(i))))
    return poses


def pan(place, count=8):
    return [tk.samples.look_at(place, (x, 0, 0.5)) for x in np.linspace(-4, 4, count)]


def film(path, poses, scene="rock", camera=CAMERA, edit=lambda frames: frames, fps=2):
    """At this rate every frame that shows a change is a keyframe."""
    return Take(write_video(path, edit(tk.samples.render(scene, camera, poses)), fps=fps), poses)


def survey_flights(folder, count):
    """Small videos of 50 keyframes, side by side over open ground, so each spot is in only a few.

    Eight make a tile, and the tiles fill a square.
    """
    camera, along, takes = tk.Camera.centered(256, 144, 0.75), np.arange(50), []
    for number in range(count):
        ring = int(np.sqrt(number / 8))
        tile, strip = divmod(number - 8 * ring**2, 8)
        column, row = (ring, tile) if tile <= ring else (tile - ring - 1, ring)
        sway = np.sin(0.4 * along + number)
        x, y = 20 - 32 * column + 4 * strip + 0.3 * sway, 0.8 * along - 38 * row
        places = np.column_stack([x, y, 7 + sway / 2])
        aims = places + np.column_stack([0.8 * np.cos(0.3 * along), 3 + sway, np.full(50, -7)])
        poses = list(map(tk.samples.look_at, places, aims))
        takes.append(film(folder / f"{number}.mp4", poses, camera=camera))
    return takes


def center_errors(result, takes, number=0):
    """Of each view of a map, over the radius of the true path. `takes` follow the sources."""
    views = result.maps[number].views
    ours = np.array([view.pose.center for view in views])
    true = np.array([takes[view.source].poses[view.frame].center for view in views])
    scale, rotation, t = fit_similarity(ours, true)
    distances = np.linalg.norm(scale * ours @ rotation.T + t - true, axis=1)
    return distances / np.sqrt(true.var(axis=0).sum())


def tags(result):
    return [source.tag for source in result.sources]


def assert_same_map(a, b):
    assert np.array_equal(a.points, b.points)
    assert np.array_equal(a.scene.poses, b.scene.poses)
    assert a.scene.cameras == b.scene.cameras


def assert_same_maps(a, b):
    for first, second in zip(a.maps, b.maps, strict=True):
        assert_same_map(first, second)
