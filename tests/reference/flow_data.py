"""The real footage that flow is judged on, and OpenCV's results on it."""

import itertools

import cv2
import numpy as np

import typecv_tk as tk
from tests.reference.flow import moved

MIDDLEBURY = ("Dimetrodon", "Grove2", "RubberWhale", "Urban2")


def middlebury(data):
    """Grey bytes and true flow for each of the four pairs."""
    for name in MIDDLEBURY:
        folder = data / "flow-middlebury" / name
        frames = (cv2.imread(str(folder / f"frame{i}.png"), cv2.IMREAD_GRAYSCALE) for i in (10, 11))
        yield tk.samples.Pair(*frames, tk.read_flo(folder / "flow10.flo"))


def neighbours(folder, every):
    """Pairs of consecutive grey frames from all the clips of a video."""
    for clip in sorted(folder.glob("clip_*.mp4")):
        frames = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in tk.read_frames(clip)]
        yield from zip(frames[:-1:every], frames[1::every], strict=True)


def peer_corners(image):
    return cv2.goodFeaturesToTrack(image, 1000, 0.01, 7).reshape(-1, 2)


def peer_round_trip(image0, image1, points):
    """Where OpenCV takes the points, and which of them it brings back to within 0.5 px."""
    ends, there, _ = cv2.calcOpticalFlowPyrLK(image0, image1, points, None)
    starts, back, _ = cv2.calcOpticalFlowPyrLK(image1, image0, ends, None)
    return ends, (there & back).ravel().astype(bool) & (np.hypot(*(starts - points).T) <= 0.5)


def sparse_scores(pairs, tracker):
    """Means over the pairs: the share kept, its error, and the share of it over 1 px off."""
    scores = []
    for pair in pairs:
        points = peer_corners(pair.image0)
        ends, ok = tracker(pair.image0, pair.image1, points)
        x, y = points.astype(int).T
        errors = np.hypot(*(ends - points - pair.flow[y, x]).T)
        errors = errors[ok & np.isfinite(errors)]
        scores.append((ok.mean(), errors.mean(), (errors > 1).mean()))
    return np.mean(scores, axis=0)


def endpoint_error(flow, truth):
    return np.nanmean(np.linalg.norm(flow - truth, axis=-1))


def with_noise(pair, sigma):
    noise = np.random.default_rng(0).normal(0, sigma, (2, *pair.image0.shape))
    return tk.samples.Pair(*(np.array([pair.image0, pair.image1]) + noise), pair.flow)


def as_bytes(image):
    return np.rint(255 * image.clip(0, 1)).astype(np.uint8)


def drift_px(sequence):
    """The mean error in the last frame of KLT and of chained OpenCV, and the share that KLT keeps.

    Both follow the first frame's corners; those that stay 12 px inside the image count.
    """
    tracker = tk.KLTTracker(max_count=200)
    first, *_, last = (tracker.update(frame) for frame in sequence.frames)
    chained = first.points
    for before, after in itertools.pairwise(sequence.frames):
        chained = cv2.calcOpticalFlowPyrLK(before, after, chained, None)[0]
    paths = np.array([moved(matrix, first.points) for matrix in sequence.matrices])
    stays = ((paths > 12) & (paths < np.flip(sequence.frames.shape[1:]) - 13)).all(axis=(0, 2))
    ids, rows, _ = np.intersect1d(last.ids, first.ids[stays], return_indices=True)
    errors = (
        np.hypot(*(ends - paths[-1, ids]).T).mean() for ends in (last.points[rows], chained[ids])
    )
    return *errors, len(ids) / stays.sum()


def shake_px(video):
    """A video's shake as OpenCV sees it: the RMS distance of its corners from a cubic in time."""
    frames = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in tk.read_frames(video)]
    path = [np.array([[0, 0], [1, 0], [0, 1], [1, 1.0]]) * np.flip(frames[0].shape)]
    for before, after in itertools.pairwise(frames):
        points = peer_corners(before)[:150]
        ends, ok = peer_round_trip(before, after, points)
        step = cv2.estimateAffinePartial2D(points[ok], ends[ok], ransacReprojThreshold=0.5)[0]
        path.append(moved(np.vstack([step, (0, 0, 1)]), path[-1]))
    design, path = np.vander(np.linspace(-1, 1, len(path)), 4), np.reshape(path, (-1, 8))
    return np.sqrt(2 * np.mean((path - design @ np.linalg.lstsq(design, path)[0]) ** 2))


def our_tracks(image0, image1, points):
    found = tk.track(image0, image1, points)
    return found.points, found.ok


def peer_tracks(image0, image1, points):
    ends, status, _ = cv2.calcOpticalFlowPyrLK(image0, image1, points, None)
    return ends, status.ravel() == 1


def kept_over_peer(folder, every):
    """The corners that we keep between frames, over those that OpenCV brings back."""
    counts = np.zeros(2)
    for first, second in neighbours(folder, every):
        points = peer_corners(first)
        counts += [
            tracks(first, second, points)[1].sum() for tracks in (our_tracks, peer_round_trip)
        ]
    return counts[0] / counts[1]


def spots(shift, diameter_px, density, size=(160, 120), seed=0):
    """Bytes of Gaussian spots, drawn exactly where `shift` puts them. Dense ones are speckle."""
    random = np.random.default_rng(seed)
    count = int(density * (size[0] + 40) * (size[1] + 40))
    centres = random.uniform(-20, np.add(size, 20), (count, 2)) + shift
    across, down = (
        np.exp(-8 * ((np.arange(side) - centres[:, [axis]]) / diameter_px) ** 2)
        for axis, side in enumerate(size)
    )
    light = (down * random.uniform(0.5, 1, (count, 1))).T @ across
    return as_bytes(light / (1.5 + density * diameter_px**2 / 2))


def filmed(photo, count, size=(320, 240), noise=1):
    """A photo that turns by 20°, grows by 15% and shifts by 35 px in 100 frames."""
    random, frames, matrices = np.random.default_rng(0), [], []
    for i in range(count):
        matrix = cv2.getRotationMatrix2D(np.flip(photo.shape) / 2, 0.2 * i, 1 + 0.0015 * i)
        matrix[:, 2] += (size - np.flip(photo.shape)) / 2 + (0.31 * i, -0.17 * i)
        matrices.append(np.vstack([matrix, (0, 0, 1)]))
        frame = tk.samples.warped(photo.astype(float), matrices[-1], size=size)
        frames.append(as_bytes((frame + random.normal(0, noise, frame.shape)) / 255))
    return tk.samples.Sequence(np.array(frames), matrices @ np.linalg.inv(matrices[0]))


def true_paths(sequence, points):
    """(T, N, 2), and which of the points stay 12 px inside the frame."""
    paths = np.array([moved(matrix, points) for matrix in sequence.matrices])
    inside = (paths > 12) & (paths < np.flip(sequence.frames.shape[1:]) - 13)
    return paths, inside.all(axis=(0, 2))


def sintel(data, name):
    """Grey bytes with their true flow, and where the first frame is visible in the second."""
    folder = data / "flow-sintel" / name
    *frames, hidden = (
        cv2.imread(str(folder / f"{stem}.png"), cv2.IMREAD_GRAYSCALE)
        for stem in ("frame10", "frame11", "occluded")
    )
    return tk.samples.Pair(*frames, tk.read_flo(folder / "flow10.flo")), hidden == 0


def peer_flow(pair):
    dis = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    return dis.calc(pair.image0, pair.image1, None)


def trust_scores(found, truth, visible):
    """The share of `ok` pixels over 3 px off, and that of visible ones within 1 px that is `ok`."""
    errors = np.linalg.norm(found.flow - truth, axis=2)
    return np.mean(errors[found.ok] > 3), np.mean(found.ok[visible & (errors <= 1)])


def photo_pair(folder, shift=120):
    """Two crops, `shift` px apart, of a set's second photo at a width of 900 px."""
    photo = cv2.imread(str(sorted(folder.rglob("*.[jJ][pP][gG]"))[1]), cv2.IMREAD_GRAYSCALE)
    scale = 900 / photo.shape[1]
    photo = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return photo[:, shift:], photo[:, :-shift]


def facade(period, wear, shift=120, size=(640, 480)):
    """Two noisy views, `shift` px apart, of rows of windows on a wall with so much `wear`."""
    y, x = np.indices((size[1], size[0] + shift))
    u, v = x / period[0] % 1, y / period[1] % 1
    panes = (abs(u - 0.5) < 0.27) & (abs(v - 0.5) < 0.3) & (abs(u - 0.5) > 0.03)
    wall = cv2.GaussianBlur(0.7 - 0.5 * panes, (0, 0), 0.8)
    wall += wear * (tk.samples.texture(size=wall.shape[::-1]) - 0.5)
    noise = np.random.default_rng(0).normal(0, 0.01, (2, size[1], size[0]))
    return as_bytes(wall[:, shift:] + noise[0]), as_bytes(wall[:, : size[0]] + noise[1])
