"""Starts the `gbnf` command, also as `python -m gbnf`."""

import sys

_INTERRUPTED = 130


def main() -> None:
    try:
        from gbnf.cli.main import main  # This takes long enough for Ctrl-C to land in it.

        main()
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)


if __name__ == "__main__":
    main()
