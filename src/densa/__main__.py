"""`python -m densa` is the `densa` command."""

import sys

from densa.cli import main

sys.exit(main())
