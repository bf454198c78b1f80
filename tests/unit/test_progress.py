import errno
import io
import sys

import pytest

from typecv_tk.progress import Reporter


class Terminal(io.StringIO):
    def isatty(self):
        return True


class FullTerminal(Terminal):
    def write(self, text):
        raise OSError(errno.ENOSPC, "No space left on device")


def closed(stream):
    stream.close()
    return stream


def work_beside(stream, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream)
    with Reporter(True) as reporter:
        for name in "features", "mapping":
            with reporter.stage(name, 3) as advance:
                advance(1)
    assert list(reporter.seconds) == ["features", "mapping"]
    return stream


def test_a_terminal_shows_each_stage(monkeypatch):
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    shown = work_beside(Terminal(), monkeypatch).getvalue()
    assert "features" in shown and "mapping" in shown


def test_a_log_gets_no_bar(monkeypatch):
    assert work_beside(io.StringIO(), monkeypatch).getvalue() == ""


def test_tqdms_own_switch_turns_the_bar_off(monkeypatch):
    monkeypatch.setenv("TQDM_DISABLE", "1")
    assert work_beside(Terminal(), monkeypatch).getvalue() == ""


@pytest.mark.parametrize(
    "stream", [None, FullTerminal(), closed(Terminal()), closed(io.StringIO())]
)
@pytest.mark.filterwarnings("error")
def test_a_broken_stream_does_not_stop_the_work(stream, monkeypatch):
    work_beside(stream, monkeypatch)
