import numpy as np
import pytest
from scipy.spatial.distance import cdist

import typecv_tk as tk
from tests.reference import flow_data
from tests.reference.flow import moved


def test_the_affine_fit_lands_on_the_true_points(backend):
    sequence = tk.samples.sequence(frame_count=6, size=(128, 96), turn_deg=2, zoom=1.02, noise=0)
    tracker = tk.KLTTracker(max_count=30)
    first, *_, last = (tracker.update(frame) for frame in sequence.frames)
    survivors = last.ages == 5
    assert survivors.sum() >= 15
    truth = moved(sequence.matrices[-1], first.points[last.ids[survivors]])
    assert np.linalg.norm(last.points[survivors] - truth, axis=1).mean() < 0.03


def test_it_drifts_less_than_chained_opencv():
    ours, theirs, share_alive = flow_data.drift_px(tk.samples.sequence())
    assert ours < 0.05
    assert ours < theirs / 4
    assert share_alive > 0.9


@pytest.mark.parametrize("speed_px", [1, 6])
def test_tracks_end_when_an_object_covers_them(speed_px):
    scene, cover = tk.samples.texture(size=(160, 120)), tk.samples.texture(size=(160, 120), seed=1)
    tracker = tk.KLTTracker()
    first = tracker.update(scene)
    for edge in range(speed_px, 61, speed_px):
        last = tracker.update(np.hstack([cover[:, -edge:], scene[:, edge:]]))
    is_alive, x = np.isin(first.ids, last.ids), first.points[:, 0]
    assert not is_alive[x < 58].any()
    assert is_alive[x > 85].mean() > 0.95


def test_only_the_affine_check_notices_a_slow_dissolve():
    before, after = (tk.samples.texture(size=(128, 96), seed=seed) for seed in (0, 1))
    oldest = []
    for tracker in tk.KLTTracker(), tk.KLTTracker(max_appearance_residual=None):
        frames = [tracker.update(before + t * (after - before)) for t in np.linspace(0, 1, 40)]
        oldest.append(np.sum(frames[-1].ages == 39))
        reasons = np.concatenate([frame.ended_status for frame in frames])
        assert (tk.TrackStatus.APPEARANCE in reasons) == (len(oldest) == 1)
    assert oldest[0] <= 1 < 20 < oldest[1]


def test_ids_are_kept_and_gaps_are_refilled():
    frames = tk.samples.sequence(frame_count=8, size=(160, 120), step_px=(-9, 0)).frames
    tracker = tk.KLTTracker(max_count=80)
    before = tracker.update(frames[0])
    for frame in frames[1:]:
        now = tracker.update(frame)
        old = now.ages > 0
        assert sorted([*now.ids[old], *now.ended_ids]) == before.ids.tolist()
        assert (len(now.ids), now.ids[~old].min()) == (80, before.ids.max() + 1)
        assert cdist(now.points[old], now.points[~old]).min() > 6
        assert tk.TrackStatus.OK not in now.ended_status
        np.testing.assert_array_equal(
            now.ended_points, before.points[np.isin(before.ids, now.ended_ids)]
        )
        before = now


def test_it_lives_through_a_blank_frame_and_refuses_another_size():
    image, tracker = tk.samples.texture(size=(64, 48)), tk.KLTTracker()
    counts = [len(tracker.update(frame).ids) for frame in (0 * image, image, 0 * image, image)]
    assert counts[0] == counts[2] == 0 < counts[1] == counts[3]
    with pytest.raises(ValueError, match="frame is 64×47 but the one before was 64×48"):
        tracker.update(image[1:])


def test_tracks_start_and_live_only_inside_the_mask():
    frames = tk.samples.sequence(frame_count=5, size=(160, 120), step_px=(4, 0)).frames
    left = np.indices((120, 160))[1] < 80
    tracker = tk.KLTTracker(mask=left)
    tracked = [tracker.update(frame) for frame in frames]
    assert all(len(now.ids) > 20 and now.points[:, 0].max() <= 79.5 for now in tracked)
    assert tk.TrackStatus.MASKED in tracked[-1].ended_status
    assert tracker.update(frames[-1], mask=~left).points[:, 0].min() >= 79.5
    with pytest.raises(ValueError, match="mask is 160×119 but frame is 160×120"):
        tk.KLTTracker(mask=left[1:]).update(frames[0])
