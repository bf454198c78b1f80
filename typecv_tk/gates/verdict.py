"""The base class of every gate's result."""

import dis
import sys
from types import FrameType

from typecv_tk.results import result

_BOOKKEEPING = ("TO_BOOL", "EXTENDED_ARG")


@result
class Verdict:
    """A gate's figures. It is false unless it `passed`, and a failing `assert` shows them."""

    passed: bool

    def __bool__(self) -> bool:
        # A bare `assert` raises an empty AssertionError, which is all that a notebook's CI shows.
        if not self.passed and _false_fails_a_bare_assert(sys._getframe().f_back):
            raise AssertionError(repr(self))
        return self.passed

    @property
    def _headline(self) -> str:
        return f"{type(self).__name__.lower()} {'passed' if self.passed else 'failed'}"


def _false_fails_a_bare_assert(frame: FrameType | None) -> bool:
    """Whether `frame` is testing a value which, if false, fails an `assert` without a message."""
    if frame is None:
        return False
    steps = [s for s in dis.get_instructions(frame.f_code) if s.opname not in _BOOKKEEPING]
    jump = next(step for step in steps if step.offset >= frame.f_lasti)
    if not jump.opname.startswith("POP_JUMP"):
        return False
    if_false = jump.argval if jump.opname.endswith("IF_FALSE") else jump.offset + 1
    following = [step.opname for step in steps if step.offset >= if_false]
    return following[:2] == ["LOAD_ASSERTION_ERROR", "RAISE_VARARGS"]
