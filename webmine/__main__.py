"""`python -m webmine`."""

import sys
from pathlib import Path

from webmine.cli.main import main

# `python -m` puts the current directory first on the path, where another project's `apps` would shadow webmine's.
if not sys.flags.safe_path and Path(sys.path[0]) != Path(__file__).parent.parent:
    del sys.path[0]

main()
