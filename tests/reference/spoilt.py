"""Rendered footage as people really film it: things that move, repeats, noise and poor paths."""

from dataclasses import dataclass, replace

import numpy as np

import typecv_tk as tk
from tests.reference.footage import Take, arc
from typecv_tk.io.video_writer import write_video

look_at = tk.samples.look_at
PERIOD = 12


def add_mover(frames, share, path, turn_deg=40, scene="rock"):
    """Pastes in a solid that fills `share` of the frame and turns along `path` (N, 2) in 0..1."""
    count, height, width = frames.shape[:3]
    poses = [look_at(p.center, (0, 0, 1.8)) for p in arc(60, 60 + turn_deg, count, 12, 2)]

    def masks(camera, pose):
        (points,) = tk.samples.points(scene, camera, [pose])
        return (np.hypot(points[..., 0], points[..., 1]) < 2.5) & (points[..., 2] > 0.2)

    probe = tk.Camera.centered(width, height, 0.5)
    focal = probe.fx * np.sqrt(share / masks(probe, poses[count // 2]).mean())
    for frame, pose, (x, y) in zip(frames, poses, path * (width, height), strict=True):
        camera = tk.Camera(width, height, focal, focal, x, y)
        solid = masks(camera, pose)
        frame[solid] = tk.samples.render(scene, camera, [pose])[0][solid][:, ::-1]
    return frames


def render_repeats(camera, poses):
    """The rock and its ground, again every PERIOD along x."""
    frames = tk.samples.render("rock", camera, poses)
    for frame, pose in zip(frames, poses, strict=True):
        nearest = np.full(frame.shape[:2], np.inf)
        for copy in round(pose.center[0] / PERIOD) + np.arange(-1, 2):
            own = tk.Pose(pose.R, pose.t + pose.R @ (copy * PERIOD, 0, 0))
            (points,) = tk.samples.points("rock", camera, [own])
            ranges = np.linalg.norm(points - own.center, axis=2)
            shown = (np.abs(points[..., 0]) <= PERIOD / 2) & (ranges < nearest)
            frame[shown], nearest[shown] = (
                tk.samples.render("rock", camera, [own])[0][shown],
                ranges[shown],
            )
    return frames


def line(start, end, count, ahead, rng=None, shake=0.0):
    """A straight path that looks along `ahead`, give or take `shake` radians."""
    places = np.linspace(start, end, count)
    jolts = rng.normal(0, shake, (count, 3)) if shake else np.zeros((count, 3))
    ahead = np.divide(ahead, np.linalg.norm(ahead))
    return [
        look_at(p + 2 * j[::-1], p + ahead + 2 * j[::-1] + j)
        for p, j in zip(places, jolts, strict=True)
    ]


def survey(pitch_deg, strips=2, count=7):
    """On one heading, north, along the picture's own up."""
    ahead = 0, np.cos(np.radians(pitch_deg)).round(9), -np.sin(np.radians(pitch_deg))
    return [
        pose
        for strip in range(strips)
        for pose in line((2.5 * strip - 2, -12, 9), (2.5 * strip - 2, -3, 9), count, ahead)[
            :: (-1) ** strip
        ]
    ]


PATHS = {
    "orbit": lambda rng: arc(
        a := rng.uniform(0, 360), a + rng.uniform(40, 90), 14, rng.uniform(8, 11)
    ),
    "walk past": lambda rng: line((-6, -9, 2), (6, -9, 2), 14, (0, 1, -0.1), rng, 0.05),
    "walk towards": lambda rng: line((3, -16, 1.7), (3.5, -7, 1.7), 14, (-0.2, 1, -0.1), rng, 0.05),
    "rise": lambda rng: [look_at((2 * np.sin(z), -9, z), (0, 0, 1)) for z in np.linspace(1, 8, 14)],
    "level slide": lambda rng: line(
        (-5, -9, 2), (5, -9, 2), 14, (0, 1, -0.1), rng, rng.choice([0, 0.003])
    ),
    "drive": lambda rng: line((3, -16, 1.5), (3, -6, 1.5), 14, (0, 1, 0), rng, 0.003),
    "survey": lambda rng: survey(rng.choice([45, 60, 90])),
    "barely moving": lambda rng: line(
        (0, -9, 2), (rng.uniform(0.05, 0.6), -9, 2), 14, (0, 1, -0.1), rng, 0.02
    ),
    "repeats": lambda rng: line((-5, -8, 6), (25, -8, 6), 24, (0, 1, -0.8), rng, 0.05),
}
PATH_SHARES = np.array([5, 3, 3, 3, 1, 1, 1, 1, 2]) / 20


@dataclass
class Case:
    take: Take
    camera: tk.Camera
    path: str
    movers: int


def seeded_case(seed, folder):
    rng = np.random.default_rng(seed)
    name = str(rng.choice(list(PATHS), p=PATH_SHARES))
    poses, camera = PATHS[name](rng), tk.Camera.centered(480, 270, rng.uniform(0.6, 1.2))
    camera = replace(camera, k1=rng.uniform(-0.1, 0.05))
    if rng.random() < 0.15 and name != "repeats":
        camera = tk.Camera.centered(480, 270, rng.uniform(0.35, 0.5), "fisheye")
    frames = (
        render_repeats(camera, poses)
        if name == "repeats"
        else tk.samples.render("rock", camera, poses)
    )
    movers = int(rng.choice([0, 0, 1, 2]))
    for scene in ("tower", "rock")[:movers]:
        route = np.linspace(*rng.uniform((0.1, 0.4), (0.9, 0.7), (2, 2)), len(poses))
        add_mover(frames, rng.uniform(0.05, 0.25) / movers, route, rng.uniform(-60, 60), scene)
    noisy = (frames + rng.normal(0, rng.uniform(0, 8), frames.shape)).clip(0, 255).astype("u1")
    return Case(
        Take(write_video(folder / f"{seed}.mp4", noisy, fps=2), poses), camera, name, movers
    )
