"""`python -m gpubuild` is the `gpubuild` command."""

import sys

from gpubuild._cli import main

if __name__ == "__main__":
    sys.exit(main())
