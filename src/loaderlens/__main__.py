"""``python -m loaderlens``."""

import sys

from loaderlens.cli import main

if __name__ == "__main__":
    sys.exit(main())
