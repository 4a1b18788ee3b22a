"""Backends: external search indexes that are fed from the log. Each is a plugin."""

from inspect import Parameter, Signature
from typing import Any

from ..model.checks import brief
from ..model.errors import BackendUnavailable, InvalidInput, missing_extra
from ..plugins import load_plugin
from .protocol import LABEL_SPACE, Backend, Candidate, Capabilities, CausalRecord, Entry, Question

__all__ = ["LABEL_SPACE", "Backend", "Candidate", "Capabilities", "CausalRecord", "Entry", "Question"]


def open_backend(backend: Any, options: dict[str, Any], location: Any = None) -> Backend | None:
    """Returns the backend that `backend` names, made with `options`, or None for "native".

    An instance is returned as it is. With no `url` or `path` among the options, a backend may derive one from
    `location`, the log's. Raises `InvalidInput` for an unknown name or option, and `BackendUnavailable` if the
    backend's extra is not installed.
    """
    if isinstance(backend, type):
        raise InvalidInput(f"backend must be a name or an instance. Call the class: {backend.__name__}(...).")
    if backend == "native" or hasattr(backend, "retrieve"):
        if options:
            raise InvalidInput(
                f"Unknown option {min(options)!r}. Check its spelling, or name the backend that takes it."
            )
        return None if backend == "native" else backend
    if not isinstance(backend, str):
        raise InvalidInput(f"backend must be a name or a Backend, not {brief(backend)}.")
    try:
        factory = load_plugin("backends", backend)
        if options.get("url") is None and options.get("path") is None and hasattr(factory, "beside"):
            options = options | factory.beside(location)
        _check_options(backend, factory, options)
        return factory(**options)  # type: ignore[no-any-return]
    except ImportError as error:
        raise BackendUnavailable(missing_extra(f"The backend {backend!r}", backend)) from error


def _check_options(backend: str, factory: Any, options: dict[str, Any]) -> None:
    signature = Signature.from_callable(factory)
    if names := getattr(factory, "option_names", None):  # its constructor hands the common options to its base class
        signature = Signature([Parameter(name, Parameter.KEYWORD_ONLY, default=None) for name in names])
    try:
        signature.bind(**options)
    except TypeError as error:
        known = ", ".join(signature.parameters) or "none"
        raise InvalidInput(f"Wrong options for the backend {backend!r}: {error}. Its options are: {known}.") from None
