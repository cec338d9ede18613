"""Short programs to learn from. Run one with `python -m demos.NAME`; pictures go to out/."""

import io
import sys

# The demos print symbols such as ∂, which a redirected stdout on Windows cannot encode by default.
if isinstance(sys.stdout, io.TextIOWrapper):
    sys.stdout.reconfigure(encoding="utf-8")
