"""`gbnf.generation.results` is an older name of `gbnf.results`, which imports and pickles may still use."""

import sys

from gbnf import results

sys.modules[f"{__name__}.results"] = results
