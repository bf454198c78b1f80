"""What all gates give."""

from typecv_tk.results import result


@result
class Verdict:
    """A gate's figures. It is false unless it `passed`."""

    passed: bool

    def __bool__(self) -> bool:
        return self.passed

    @property
    def _headline(self) -> str:
        return f"{type(self).__name__.lower()} {'passed' if self.passed else 'failed'}"
