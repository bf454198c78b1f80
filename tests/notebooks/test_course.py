"""Notebooks 2 to 5: what their text claims, their solutions, and the reader's own files."""

import ast
import contextlib
import io
import re
import runpy
from pathlib import Path

import nbformat
import numpy as np
import pytest
from PIL import Image

import typecv_tk as tk
from typecv_tk.io.video_writer import write_video
from typecv_tk.widgets.exercises import check
from typecv_tk.widgets.own_files import own_frames

LESSONS = {p.name[:2]: p for p in (Path(__file__).parents[2] / "notebooks").glob("0[2-5]*.ipynb")}


def run(number, folder, files=(), solved=False):
    """A lesson's variables, once its cells have run as a script, where Taichi finds the source."""
    sources = []
    for cell in nbformat.read(LESSONS[number], 4).cells:
        tags = cell.metadata.get("tags", ())
        if "your-files" in tags:
            assert not sources, "the files are chosen at the top"
            sources.append(cell.source.replace("= []", f"= {list(map(str, files))}", 1))
        elif cell.cell_type == "code" and (solved or "exercise" not in tags):
            sources.append(cell.source)
        elif solved and (folded := re.search(r"(?s)<details>.*```python\n(.*)```", cell.source)):
            name = ast.parse(folded[1]).body[0].name
            sources += [folded[1], f"check({name})"]
    (script := folder / "lesson.py").write_text("\n".join(sources), encoding="utf-8")
    assert not any(isinstance(node, ast.Assert) for node in ast.walk(ast.parse("\n".join(sources))))
    return runpy.run_path(str(script), {"display": repr})


def lucas_kanade_claims(tracks, reach, shifts, pyramid, iterate, **_):
    assert tracks.min_eigenvalue == pytest.approx((0.058, 0.044, 0.023, 0), abs=0.001)
    assert tracks.history[0].flow[0] == pytest.approx((1.65, -1.43), abs=0.01)
    assert np.allclose(tracks.flow[:3], (2.3, -1.4), atol=0.01) and not tracks.ok[3]
    one, iterated, two, four = (shifts[np.greater(run, 0.9)].max() for run in reach.values())
    assert one == 1 and 3 <= iterated <= 6 and 2 * iterated < two < four
    assert pyramid.result.flow[0] == pytest.approx((19, -13), abs=0.05)
    pyramid.set(levels=1)
    assert not pyramid.result.ok[0] and "add levels" in pyramid.reason.value.lower()

    def coarse_to_fine(image0, image1, point, levels):
        return iterate(image0, image1, point, np.zeros(2))

    with contextlib.redirect_stdout(io.StringIO()) as verdict:
        check(coarse_to_fine)
    assert "✗" in verdict.getvalue(), "the exercise must need its pyramid"


def trackability_claims(explorer, smaller, rms_px, runs, corners, hidden, **_):
    is_sky = explorer.points[:, 1] < 60
    assert not explorer.kept[is_sky].any() and np.median(explorer.errors_px[is_sky]) > 1
    assert explorer.errors_px[explorer.kept].mean() < 0.1
    assert 1 < np.median(rms_px * np.sqrt(21 * 21 * smaller) / 0.01) < 1.3
    plain, compensated, textbook = runs.values()
    from_rim = abs(np.hypot(*(corners - (200, 150)).T) - 75)
    assert (from_rim[~plain.ok] < 15).mean() > 0.7
    assert textbook.ok.mean() < 0.1 < 0.9 < compensated.ok.mean()
    assert hidden.measured.ok.sum(axis=0).tolist() == [30, 40] and hidden.measured.ok[-1].all()


def dense_flow_claims(viewer, sample, by_penalty, inside, by_method, disc_error, **_):
    y, x = np.indices((240, 320))
    errors = np.linalg.norm(viewer.result["clg"].flow - sample.flow, axis=2)
    assert errors[abs(np.hypot(x - 160, y - 120) - 60) < 10].sum() > 0.7 * errors.sum()
    sharp = viewer.errors["lk"]
    viewer.set(lk_window=31, clg_window=1)
    assert viewer.errors["lk"] > 1.5 * sharp
    assert viewer.errors["clg"] == viewer.errors["horn_schunck"]
    is_better = np.less(by_penalty["charbonnier"], by_penalty["squared"])
    assert is_better[:5].tolist() == [True, True, True, True, False]
    assert max(inside["clg"], inside["horn_schunck"]) < inside["lk"] / 2
    lk, horn_schunck, clg = np.array(list(by_method.values()))
    assert max(lk[0], horn_schunck[0], clg[0]) < 0.02
    assert ((clg < lk) & (lk < horn_schunck))[1:].all()
    assert clg[1:] / horn_schunck[1:] == pytest.approx(0.5, abs=0.12)
    assert disc_error[True] < 0.2 and disc_error[False] > 50


def alignment_claims(explorer, truth, before, after, sample, panorama, camera, poses, **_):
    def misses():
        return [abs((each.matrix - truth) @ (0, 0, 1)).max() for each in explorer.result.values()]

    assert len(misses()) == 4 and max(misses()) < 0.2
    explorer.set(warp="translation")
    assert min(misses()) > 5
    assert before == pytest.approx((sample.matrices @ (120, 90, 1))[:, 0], abs=0.1)
    assert np.diff(after).std() < np.diff(before).std() / 10 and np.ptp(after) > 30
    found = np.linalg.inv(panorama.matrices[2]) @ panorama.matrices[0] @ (400, 200, 1)
    true = camera.K @ poses[2].R @ poses[0].R.T @ np.linalg.inv(camera.K) @ (400, 200, 1)
    assert found / found[2] == pytest.approx(true / true[2], abs=0.3)


CLAIMS = {
    "02": lucas_kanade_claims,
    "03": trackability_claims,
    "04": dense_flow_claims,
    "05": alignment_claims,
}


@pytest.mark.parametrize("number", CLAIMS)
def test_a_lesson_is_true_and_its_solutions_pass(number, tmp_path, capsys):
    variables = run(number, tmp_path, solved=True)
    printed = capsys.readouterr().out
    verdicts = re.findall(r"^\w+: ([○✓✗])", printed, re.MULTILINE)
    assert verdicts in (["○", "✓"] * 3, ["○", "✓"] * 4), printed
    CLAIMS[number](**variables)


def test_a_wrong_answer_is_told_how_far_off_it_is(capsys):
    for answer in (np.zeros(2), np.full(2, np.nan), np.zeros(3)):

        def one_step(*_, answer=answer):
            return answer

        check(one_step)
    zero, not_a_number, misshapen = capsys.readouterr().out.splitlines()
    assert re.match(r"one_step: ✗ it is 2\.\d+ from tk.track.*minus sign", zero)
    assert "✗" in not_a_number and "(3,), where (2,)" in misshapen


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """A portrait video, and two landscape photos of it."""
    folder = tmp_path_factory.mktemp("own")
    greys = tk.samples.sequence(frame_count=7, size=(144, 200), step_px=(2, 0.5)).frames
    frames = np.stack([greys] * 3, axis=-1)
    photos = [folder / "first shot.jpg", folder / "deuxième.png"]
    for path, frame in zip(photos, frames, strict=False):
        Image.fromarray(frame.swapaxes(0, 1)).save(path)
    return {"photos": photos, "video": [write_video(folder / "my walk.mp4", frames, fps=10)]}


@pytest.mark.parametrize("kind", ["photos", "video"])
@pytest.mark.parametrize("number", CLAIMS)
def test_a_lesson_runs_on_the_readers_own_files(number, kind, own, tmp_path):
    variables = run(number, tmp_path, own[kind])
    shape = (144, 200) if kind == "photos" else (200, 144)
    last_used = {"02": "photo", "03": "scene", "04": "is_disc", "05": "image"}[number]
    assert variables[last_used].shape == shape


def test_own_files_are_shrunk_and_bad_ones_named(own, tmp_path):
    assert [frame.shape for frame in own_frames(own["video"], longest_side=100)] == [(100, 72)] * 2
    Image.new("L", (30, 20)).save(tmp_path / "other.png")
    for files, message in [
        ("walk.mp4", "put it in a list"),
        (
            [write_video(tmp_path / "one.mp4", np.zeros((1, 32, 32), np.uint8), fps=1)],
            "give two photos, or a video",
        ),
        ([own["photos"][0], tmp_path / "other.png"], "200×144 and 30×20"),
    ]:
        with pytest.raises(ValueError, match=message):
            own_frames(files)
