"""What the command runs for its own child processes."""

import sys

from _qlambda_command import main

sys.exit(main())
