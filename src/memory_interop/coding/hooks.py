"""The process that a client starts for one event. Whatever happens, it ends soon and with the exit code 0."""

import json
import os
import sys
import threading
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import NoReturn

from ..config import load_settings
from ..model.errors import DegradedWarning, MemoryInteropError
from ..model.records import digest_value
from ..model.secrets import mask_secrets
from ..projects import has_opted_out
from ..store.stores import MemoryStore
from .clients import client_named
from .environment import restore_environment
from .events import Event, read_event
from .state import note_failure
from .turns import Turn

SECONDS = 10


def run_hook(name: str, options: Mapping[str, str]) -> NoReturn:
    """`options` are the store's settings from the command line."""
    os.environ["HF_HUB_OFFLINE"] = "1"  # nobody should wait for a download here
    hook = _Hook(name, options)
    worker = threading.Thread(target=hook.run, daemon=True)
    worker.start()
    worker.join(SECONDS)
    if worker.is_alive():
        hook.failures.append(f"It took more than {SECONDS} seconds, and was stopped. Try `memory-interop reindex`.")
    try:
        hook.finish()
    finally:
        os._exit(0)  # the worker may be stuck, and the client waits for the process to end


class _Hook:
    def __init__(self, name: str, options: Mapping[str, str]) -> None:
        self._name, self._options = name, options
        self._event: Event | None = None
        self._texts: list[str] = []
        self.failures: list[str] = []

    def run(self) -> None:
        warnings.showwarning = self._note_warning
        try:
            event = self._event = read_event(client_named(self._name), sys.stdin.buffer.read())
            if not event or os.environ.get("MEMORY_INTEROP_HOOKS") == "off" or any(map(has_opted_out, event.folders)):
                return
            restore_environment(self._name, event.folder)
            place = digest_value(str(load_settings(self._options).location))
            with MemoryStore(**self._options) as store:  # type: ignore[arg-type]
                Turn(store, event, place).run(self._texts.append)
        except (MemoryInteropError, OSError) as error:
            self.failures.append(str(error))
        except Exception as error:
            self.failures.append(f"{type(error).__name__}: {error}")

    def finish(self) -> None:
        failure = mask_secrets(self.failures[-1])[:500] if self.failures else None
        if event := self._event:
            # Once in a session, and not at every turn.
            answer = event.answer("\n".join(filter(None, self._texts)), failure if event.kind == "start" else None)
            with suppress(OSError):
                print(json.dumps(answer) if answer else "", end="", flush=True)
        if failure:
            with suppress(OSError):
                print(f"memory-interop: {failure}", file=sys.stderr, flush=True)
            note_failure(self._name, failure)

    def _note_warning(self, message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
        if issubclass(category, DegradedWarning):
            is_missing = "HF_HUB_OFFLINE" in str(message)
            advice = "The model is not on this machine, so recall goes by keywords. Run `memory-interop doctor`."
            self.failures.append(advice if is_missing else str(message))
