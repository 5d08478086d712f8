"""Starts the `gbnf` command, also as `python -m gbnf`."""

import gc
import sys

_INTERRUPTED = 130


def main() -> None:
    gc.set_threshold(10_000)  # At the default, collections take a fifth of the time to start.
    try:
        from gbnf.cli.main import main  # This takes long enough for Ctrl-C to land in it.

        main()
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    finally:
        gc.freeze()  # The last collection would only delay the exit.


if __name__ == "__main__":
    main()
