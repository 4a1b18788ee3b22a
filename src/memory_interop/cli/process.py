"""Settings for a process that is the command's own. The library leaves its host's alone."""

import atexit
import gc
import os


def tune_process() -> None:
    # Imports make many objects that last, and by default the collector would go through them again and again.
    gc.set_threshold(100_000)
    # NumPy's threads would spin for 100 ms after its import, on the cores that load the model.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    # Otherwise the interpreter ends by collecting them all. Exit handlers still run, and stores are closed by then.
    atexit.register(gc.freeze)
