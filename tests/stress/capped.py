"""Runs a function in a child process that is ended if it takes too much memory or processor time."""

import gc
import multiprocessing
import pkgutil
import resource
import time
import traceback
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from memory_interop import MemoryStore
from memory_interop.server import routes
from memory_interop.testing import FakeClock, FakeEmbedder
from tests.server.live import serving

MIB = 1 << 20

MOST_GROWTH = 30
LEAST_SECONDS, LEAST_MIB = 0.02, 4  # less than this is noise
_ADDRESS_SPACE = 6 << 30  # far above what is in use: each thread reserves its own heap
_CONTEXT = multiprocessing.get_context("forkserver")
_ROUTES = [f"{routes.__name__}.{module.name}" for module in pkgutil.iter_modules(routes.__path__)]
_CONTEXT.set_forkserver_preload([__name__, "pytest", "httpcore", *_ROUTES])  # so that no child imports them anew


def capped(function, *arguments, seconds=60):
    """The function's result. The test fails if it raises, or if the child crashes or runs into a cap."""
    ours, theirs = _CONTEXT.Pipe(duplex=False)
    child = _CONTEXT.Process(target=_run, args=(theirs, function, arguments, seconds), daemon=True)
    child.start()
    theirs.close()
    try:
        failure, result = ours.recv()
    except EOFError:
        child.join()
        failure = f"The child ended with status {child.exitcode}. Its cap was {seconds} seconds."
    finally:
        child.kill()
        child.join()
        ours.close()
    assert not failure, failure
    return result


def _run(pipe, function, arguments, seconds):
    gc.freeze()  # or one collection of all that was imported would outweigh a small measurement
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
    resource.setrlimit(resource.RLIMIT_AS, (_ADDRESS_SPACE, _ADDRESS_SPACE))
    try:
        pipe.send((None, function(*arguments)))
    except BaseException:
        pipe.send((traceback.format_exc()[-4000:], None))


@contextmanager
def opened(way):
    """A new store, `local` or over `http`, with the local one behind it and its clock. A server is in this process."""
    clock = FakeClock()
    with TemporaryDirectory() as folder, MemoryStore(f"{folder}/m.db", embedder=FakeEmbedder(), clock=clock) as local:
        if way == "local":
            yield local, local, clock
        else:
            with serving(local) as server:
                store = server.connect(timeout=600)
                store.head()
                yield store, local, clock


@contextmanager
def measured():
    """Afterwards `seconds` is the processor time of the block, and `mib` how far it raised the resident memory."""
    Path("/proc/self/clear_refs").write_text("5")  # starts the peak afresh
    cost, resident, start = SimpleNamespace(), _peak_mib(), time.process_time()
    yield cost
    cost.seconds, cost.mib = round(time.process_time() - start, 3), _peak_mib() - resident


def _peak_mib():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) >> 10
