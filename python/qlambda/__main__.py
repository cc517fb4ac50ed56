"""`python -m qlambda` is the command."""

import sys

from _qlambda_command import main

if __name__ == "__main__":
    sys.exit(main())
