"""Each module here is found by itself, and may have:

- `router`, from `make_router`;
- `mount(app)`, which adds what is not a plain route, and returns None or an async context to hold while serving;
- `OPEN_PATHS`, which need no token. Every other path does;
- `WAITING_PATHS`, whose routes mostly wait, and take a turn themselves for each piece of work.
"""

from fastapi import APIRouter

from ..large_bodies import Route


def make_router(tag: str | None, prefix: str = "/v1") -> APIRouter:
    """A function's name is its operation id, and so the name of a method in generated clients."""
    return APIRouter(
        prefix=prefix,
        tags=[tag] if tag else None,
        route_class=Route,
        generate_unique_id_function=lambda route: route.name,
    )
