"""Starts the `typecv` command."""

import sys


def main() -> int:
    # The doctor must run where the libraries that the other commands need do not import.
    if sys.argv[1:] == ["doctor"]:
        from typecv_tk import doctor

        return doctor.main()
    from typecv_tk.io import console

    console.make_harmless()
    from typecv_tk import cli

    return cli.main()


if __name__ == "__main__":
    sys.exit(main())
