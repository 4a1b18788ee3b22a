"""The command that spreads a store over a Citus cluster."""

from typing import Annotated

import typer

from ...model.errors import InvalidInput, StoreUnavailable, missing_extra
from ..app import Run, command


@command(panel="Look after")
def distribute(
    run: Run,
    shards: Annotated[
        int | None, typer.Option(min=1, max=64_000, help="The parts that workers share out: 32 unless given.")
    ] = None,
) -> None:
    """Spread a PostgreSQL store over a Citus cluster, by space. Run again, it mends what `doctor` finds there."""
    run.refuse_space("It covers the whole store.")
    if not run.location.startswith(("postgresql://", "postgres://")):
        raise InvalidInput(
            "Only a PostgreSQL store can be distributed. Give the Citus coordinator's postgresql:// URL as --location, "
            "then bring a store there with `memory-interop copy`."
        )
    try:
        from ...log.postgresql import address, schema
    except ImportError as error:
        raise StoreUnavailable(missing_extra("A postgresql:// location", "postgresql")) from error

    place = address.parse_address(run.location)
    layout = schema.distribute(place, shards)
    run.show({"location": place.name, **layout._asdict()}, f"{place.name} is distributed. Its {layout}.")
