"""Chooses the engine for a location."""

from ..config import Settings
from ..model.errors import InvalidInput, StoreUnavailable, missing_extra
from ..model.times import Clock
from ..requests.base import Engine


def open_engine(settings: Settings, clock: Clock | None) -> Engine:
    if clock is not None and not callable(clock):
        raise InvalidInput("clock must be a function that returns an aware datetime, or seconds since 1970.")
    if isinstance(settings.location, str) and settings.location.lower().startswith(("http://", "https://")):
        if clock is not None:
            raise InvalidInput("A server keeps its own time. Leave out clock, or give it to the server's store.")
        try:
            from ..client.engine import RemoteEngine
        except ImportError as error:
            raise StoreUnavailable(missing_extra("A server's location", "client")) from error
        return RemoteEngine(settings)
    # Imported here, so that importing the package loads no driver and no NumPy.
    from .assembly import open_local

    return open_local(settings, clock)
