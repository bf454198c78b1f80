import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import typecv_tk as tk
from tests.reference.scenes import ring_scene


def residuals_as_bal_defines_them(text):
    numbers = text.split()
    views, points, count = map(int, numbers[:3])
    table = np.array(numbers[3 : 3 + 4 * count], float).reshape(-1, 4)
    rest = np.array(numbers[3 + 4 * count :], float)
    camera = rest[: 9 * views].reshape(-1, 9)[table[:, 0].astype(int)]
    point = rest[9 * views :].reshape(points, 3)[table[:, 1].astype(int)]
    seen = Rotation.from_rotvec(camera[:, :3]).apply(point) + camera[:, 3:6]
    p = -seen[:, :2] / seen[:, 2:]
    r2 = (p**2).sum(axis=1, keepdims=True)
    return camera[:, 6:7] * (1 + camera[:, 7:8] * r2 + camera[:, 8:] * r2**2) * p - table[:, 2:]


def test_a_scene_goes_and_comes_back(tmp_path):
    scene = ring_scene(np.random.default_rng(0), noise_px=1)
    for name in ("plain.txt", "packed.txt.bz2"):
        tk.write_bal(tmp_path / name, scene)
        back = tk.read_bal(tmp_path / name)
        assert back.poses == pytest.approx(scene.poses)
        assert np.array_equal(back.points, scene.points)
        assert back.residuals() == pytest.approx(scene.residuals(), rel=0.01)
    theirs = residuals_as_bal_defines_them((tmp_path / "plain.txt").read_text())
    assert back.residuals() == pytest.approx(theirs * (1, -1))


GOOD = "1 1 1\n0 0 1.5 2\n0 0 0 0 0 0 500 0 0\n0 0 -1\n"


def test_a_file_saved_on_windows(tmp_path):
    (tmp_path / "a.txt").write_bytes(GOOD.replace("\n", "\r\n").encode("utf-8-sig"))
    assert tk.read_bal(tmp_path / "a.txt").residuals().tolist() == [[-1.5, 2]]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "words",
        GOOD[:-4],
        GOOD.replace("0 0 1.5", "0 3 1.5"),
        GOOD.replace("500", "nan"),
        "9e99 1 1",
    ],
)
def test_a_damaged_file_is_named(tmp_path, text):
    (tmp_path / "bad.txt").write_text(text)
    with pytest.raises(tk.InputError, match=r"bad\.txt"):
        tk.read_bal(tmp_path / "bad.txt")
