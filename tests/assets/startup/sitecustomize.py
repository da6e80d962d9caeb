"""Python runs this first in each of the many processes that Dagster starts for a test. It halves their start-up."""

import atexit
import gc
import sys


class _WithoutPandas:
    """Only the benchmarks bring it, so a deployment has none. Where it is installed, pyarrow imports it."""

    def find_spec(self, name, *_):
        if name in ("pandas", "numpy"):
            raise ModuleNotFoundError(f"No module named '{name}'", name=name)


sys.meta_path.insert(0, _WithoutPandas())
gc.set_threshold(100_000)
atexit.register(gc.freeze)
