"""Starts the `typecv` command."""

import gc
import sys


def main() -> int:
    # The doctor must run where the libraries that the other commands need do not import.
    if sys.argv[1:] == ["doctor"]:
        from typecv_tk import doctor

        return doctor.main()
    from typecv_tk.io import console

    console.make_harmless()
    # Importing makes many objects and no garbage, so the collector need never look at them.
    gc.disable()
    from typecv_tk import cli

    gc.freeze()
    gc.enable()
    return cli.main()


if __name__ == "__main__":
    sys.exit(main())
