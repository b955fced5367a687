"""`python -m envrig`."""

import sys

from envrig.cli import main

if __name__ == "__main__":
    sys.exit(main())
