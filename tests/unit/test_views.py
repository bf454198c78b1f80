"""The views of motion from Python: their results, their refusals and their lifetime."""

import ipywidgets
import numpy as np
import pytest

import typecv_tk as tk
from typecv_tk.widgets import palette, report_images

PAIR = tk.samples.pair("shift", size=(96, 72))
VIEWS = {
    "LKExplorer": lambda a, b: tk.widgets.LKExplorer(a, b),
    "EigenvalueExplorer": lambda a, b: tk.widgets.EigenvalueExplorer(a, b),
    "FlowViewer": lambda a, b: tk.widgets.FlowViewer(a, b),
    "AlignmentExplorer": lambda a, b: tk.widgets.AlignmentExplorer(a, b),
    "TrackViewer": lambda a, b: tk.widgets.TrackViewer([a, b]),
    "Figure": lambda a, b: tk.widgets.Figure(tk.widgets.picture("a", a)),
}
IMAGES = {
    "texture": (PAIR.image0, PAIR.image1),
    "blank": (np.zeros((72, 96, 3), np.uint8),) * 2,
    "small": (PAIR.image0[:24, :30], PAIR.image1[:24, :30]),
}


def open_widgets():
    return set(ipywidgets.widgets.widget._instances)


@pytest.mark.parametrize("images", IMAGES)
@pytest.mark.parametrize("name", VIEWS)
def test_a_view_takes_each_control_to_its_ends_and_closes_whole(name, images):
    before = open_widgets()
    view = VIEWS[name](*IMAGES[images])
    for setting, control in view.controls.items():
        first = control.value
        if isinstance(control, ipywidgets.Checkbox):
            ends = [not first]
        elif hasattr(control, "options"):
            ends = control._options_values[0], control._options_values[-1]
        elif isinstance(control, ipywidgets.FloatLogSlider):
            ends = 10**control.min, 10**control.max
        else:
            ends = control.min, control.max
        for value in (*ends, first):
            view.set(**{setting: value})
            assert view.settings[setting] == value
    assert "image/png" in view._repr_mimebundle_()
    view.close()
    assert open_widgets() == before


def test_the_explorers_report_what_the_library_computes():
    images = PAIR.image0, PAIR.image1
    explorer = tk.widgets.LKExplorer(*images, point=(40, 30), window=15)
    expected = tk.track(*images, [(40, 30)], window=15)
    np.testing.assert_allclose(explorer.result.flow, expected.flow, atol=1e-4)

    tensor = tk.structure_tensor(PAIR.image0)
    threshold = float(np.median(tensor.min_eigenvalue))
    eigenvalues = tk.widgets.EigenvalueExplorer(PAIR.image0, min_eigenvalue=threshold)
    x, y = eigenvalues.points.T
    np.testing.assert_array_equal(eigenvalues.kept, tensor.min_eigenvalue[y, x] >= threshold)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_the_keywords_and_the_code_of_a_tuned_view_give_its_result(dtype):
    a, b = (np.dstack([(255 * image).astype(dtype)] * 3) for image in IMAGES["texture"])
    names = {"tk": tk, "image0": a, "image1": b, "template": a[10:60, 20:70], "image": b}

    view = tk.widgets.LKExplorer(a, b, point=(40, 30), gain_bias=False)
    view.set(window=15, levels=2, presmooth=0.5, step=1, zoom=2)
    for found in (tk.track(a, b, [view.point], **view.keywords), eval(view.code, names)):
        np.testing.assert_array_equal(found.flow, view.result.flow)

    view = tk.widgets.EigenvalueExplorer(a, b, window=9, presmooth=1)
    view.set(min_eigenvalue=float(np.median(view.result.min_eigenvalue)) * 1.01)
    found = eval(view.code, names | {"points": view.points})
    assert 0 < view.kept.mean() < 1 and not found.ok[~view.kept].any()
    assert (found.status[view.kept] != tk.TrackStatus.FLAT_OR_EDGE).all()

    view = tk.widgets.FlowViewer(a, b, lk_window=13, smoothness=2.345, clg_window=3, median=False)
    for method, shown in view.result.items():
        view.set(method=method)
        for found in (tk.dense_flow(a, b, **view.keywords), eval(view.code, names)):
            np.testing.assert_array_equal(found.flow, shown.flow)

    start = [[1, 0.01, 24], [0, 1, 8]]
    view = tk.widgets.AlignmentExplorer(names["template"], b, initial=start, warp="similarity")
    for algorithm, shown in view.result.items():
        view.set(algorithm=algorithm)
        for found in (tk.align(names["template"], b, **view.keywords), eval(view.code, names)):
            np.testing.assert_array_equal(found.matrix, shown.matrix)

    view = tk.widgets.TrackViewer([a, b], longest_side=80, max_count=20, window=11, frame=0)
    found = eval(view.code, names | {"frames": view.frames})
    np.testing.assert_array_equal(found[1].points, view.result[1].points)


def test_a_refused_setting_moves_no_control():
    view = tk.widgets.LKExplorer(PAIR.image0, PAIR.image1)
    before = view.settings
    with pytest.raises(ValueError, match="window=4"):
        view.set(levels=1, window=4)
    with pytest.raises(ValueError, match="setting='size'"):
        view.set(size=3)
    with pytest.raises(ValueError, match="inside the 96×72 image"):
        view.point = (200, 0)
    assert view.settings == before


def test_bad_arguments_are_named(tmp_path):
    with pytest.raises(ValueError, match="true_flow has shape"):
        tk.widgets.FlowViewer(PAIR.image0, PAIR.image1, true_flow=np.zeros((3, 3, 2)))
    for view in (tk.widgets.ComponentViewer, tk.widgets.RecallExplorer, tk.widgets.ViewGraphMatrix):
        with pytest.raises(ValueError, match="result is a str"):
            view("site.mp4")
    with pytest.raises(tk.InputError, match="no such file"):
        tk.widgets.Lab(tmp_path / "missing.mp4")
    with pytest.raises(ValueError, match="did you mean max_features"):
        tk.widgets.Lab(max_feature=3)


def test_the_lab_raises_from_wait_what_went_wrong(tmp_path):
    (tmp_path / "broken.mp4").write_text("not a video")
    lab = tk.widgets.Lab(tmp_path / "broken.mp4", folder=tmp_path / "lab")
    lab.run()
    with pytest.raises(tk.InputError, match="no input can be read"):
        lab.wait()
    assert lab.result is None and not lab.is_busy


def test_a_hundred_inputs_get_a_hundred_colours():
    colors = np.array([palette.rgb(palette.series(number)) for number in range(100)])
    assert len(np.unique(colors, axis=0)) == 100
    apart = np.linalg.norm(colors[:24, None] - colors[:24], axis=2)
    assert apart[np.triu_indices(24, 1)].min() > 20


def test_the_reports_grid_averages_residuals_where_they_lie():
    pixels, residuals = np.array([(0, 0), (39, 39), (639, 45)]), np.array([(1, 0), (0, 2), (5, 5)])
    counts, means = report_images.cell_means((640, 360), pixels, residuals)
    assert counts.shape == (16, 9) and (counts[0, 0], counts[15, 1], counts.sum()) == (2, 1, 3)
    assert means[0, 0].tolist() == [0.5, 1] and means[15, 1].tolist() == [5, 5]


def test_two_labs_on_one_work_lose_nothing_and_its_folder_may_move(tmp_path):
    def labels(lab):
        return [row.input.label for row in lab._inputs.rows]

    (project := tmp_path / "project").mkdir()
    for name in "abc":
        (project / f"{name}.mp4").write_text(name)
    first = tk.widgets.Lab(folder=project / "lab")
    first.add(project / "a.mp4")
    second = tk.widgets.Lab(folder=project / "lab")
    first.add(project / "b.mp4")
    second.add(project / "c.mp4")

    moved = project.rename(tmp_path / "moved")
    (moved / "lab/work-damaged.json").write_text("{")
    again = tk.widgets.Lab(folder=moved / "lab")
    other = again._earlier.options[1][1]
    assert {tuple(labels(again)), tuple(e.input.label for e in other.plan.entries)} == {
        ("a.mp4", "b.mp4"),
        ("a.mp4", "c.mp4"),
    }
    assert all(row.input.files[0].parent == moved for row in again._inputs.rows)
