"""The wheel's `kvstow` command, which hands over to the bundled program."""

import os
import signal
import sys

from ._library import built_file


def main() -> None:
    program = built_file("kvstow")
    if program is None:
        sys.exit("kvstow: this build has no program; install the wheel, or run `make`")
    # Python ignores these, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(program, [str(program), *sys.argv[1:]])


if __name__ == "__main__":
    main()
