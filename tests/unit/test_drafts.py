"""Writers take turns, and clear away what killed ones left."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from typecv_tk.io.drafts import replacing
from typecv_tk.io.output_folder import OutputFolder

KILLED = """
import os, pathlib, sys
from typecv_tk.io.drafts import replacing
from typecv_tk.io.output_folder import OutputFolder
folder = pathlib.Path(sys.argv[1])
with replacing(folder / "a.bin") as draft, OutputFolder(folder).replacing(["b"]) as drafts:
    draft.write_bytes(b"half")
    (drafts / "b").write_bytes(b"half")
    os.kill(os.getpid(), 9)
"""


def names(folder):
    return {file.name for file in folder.iterdir()}


@pytest.mark.parametrize("target", ["a.bin", "another.bin"])
def test_the_next_write_clears_what_killed_writers_left(tmp_path, target):
    (tmp_path / ".writing-thoughts").write_text("mine")
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path]).returncode == -9
    assert len(names(tmp_path)) > 1
    with replacing(tmp_path / target) as draft:
        draft.write_bytes(b"whole")
    assert names(tmp_path) == {target, ".writing-thoughts"}


def test_a_living_writers_draft_is_left_alone(tmp_path):
    with replacing(tmp_path / "a") as first:
        first.write_text("a")
        with replacing(tmp_path / "b") as second:
            second.write_text("b")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"a": "a", "b": "b"}


def test_a_missing_folder_is_not_made(tmp_path):
    with pytest.raises(FileNotFoundError), replacing(tmp_path / "gone" / "a"):
        pass
    assert not names(tmp_path)


def test_writers_of_one_folder_take_turns(tmp_path):
    def write(writer):
        files = [f"images/{writer}.jpg", "sparse/0/model"]
        OutputFolder(tmp_path).check(files)
        with OutputFolder(tmp_path).replacing(files) as draft:
            turns.append(writer)
            for name in files:
                (draft / name).write_text(str(writer))
                time.sleep(0.002)
            turns.append(writer)

    turns = []
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(write, range(24)))
    assert turns[::2] == turns[1::2]
    assert names(tmp_path / "images") == {f"{turns[-1]}.jpg"}
    assert (tmp_path / "sparse/0/model").read_text() == str(turns[-1])
    assert names(tmp_path) == {"images", "sparse", ".typecv-files.json"}


def test_a_file_that_appears_during_the_writing_is_not_lost(tmp_path):
    with pytest.raises(FileExistsError), OutputFolder(tmp_path).replacing(["a"]) as draft:
        (draft / "a").write_text("ours")
        (tmp_path / "a").write_text("mine")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
