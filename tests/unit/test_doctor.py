import json
import subprocess
import sys

import pytest

from typecv_tk import cli, doctor


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_a_sound_set_up_has_no_fault(capsys, monkeypatch, tmp_path):
    write(tmp_path / "nvidia-smi", "#!/bin/sh\necho 'Acme GPU, 8192 MiB'").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("TYPECV_BACKEND", "cpu")
    status, printed = cli.main(["doctor"]), capsys.readouterr().out
    assert status == 0, printed
    lines = [" ".join(line.split()) for line in printed.splitlines()]
    assert {"ok backend cpu", "ok extension anywidget", "ok extension jupyter-threejs"} < set(lines)
    assert "note GPU not in use: Acme GPU, 8192 MiB" in lines


def test_each_fault_comes_with_its_remedy(monkeypatch, tmp_path):
    disabled = {"disabledExtensions": {"jupyter-threejs": True}}
    write(tmp_path / "labconfig/page_config.json", json.dumps(disabled))
    other = write(tmp_path / "python", "#!/bin/sh\necho /elsewhere")
    other.chmod(0o755)
    write(tmp_path / "kernels/python3/kernel.json", json.dumps({"argv": [str(other)]}))
    write(tmp_path / "anywidget.py", "raise ImportError('half installed')")
    for name in "JUPYTER_CONFIG_PATH", "JUPYTER_PATH", "PYTHONPATH":
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("TYPECV_BACKEND", "cuda")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(doctor, "_LIBRARIES", {})
    faults = {f.subject: f"{f.text} {f.remedy}" for f in doctor.findings() if f.state == "FAULT"}
    expected = {
        "backend": ("needs an NVIDIA GPU", "TYPECV_BACKEND"),
        "widgets": ("half installed", "pip install"),
        "extension": ("disabled", "jupyter labextension enable jupyter-threejs"),
        "kernel": ("/elsewhere", "ipykernel install"),
    }
    assert faults.keys() == expected.keys()
    for subject, parts in expected.items():
        assert all(part in faults[subject] for part in parts), faults[subject]


@pytest.mark.parametrize(
    ("module", "code", "fault", "remedy"),
    [
        ("cv2", "raise ImportError('libGL.so.1: no such file')", "libGL.so.1", "install libgl1"),
        ("taichi", "import os; os._exit(139)", "status 139", "reinstall taichi"),
    ],
)
def test_a_library_that_cannot_load_is_named(monkeypatch, tmp_path, module, code, fault, remedy):
    write(tmp_path / f"{module}.py", code)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    command = [sys.executable, "-m", "typecv_tk", "doctor"]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert (ran.returncode, ran.stdout.count("FAULT")) == (1, 1)
    assert fault in ran.stdout and remedy in ran.stdout
