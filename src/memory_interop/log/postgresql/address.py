"""A postgresql:// location: libpq's URL, and a few options of our own."""

import os
import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from ...model.errors import InvalidInput

_URL = re.compile(r"(?P<start>[^:]*://(?:[^@/]*@)?)(?P<place>[^?]*)\??(?P<query>.*)", re.DOTALL)
_SCHEMA = re.compile(r"(?!pg_)[a-z_][a-z0-9_]{0,62}")
_OWN_OPTIONS = {"schema": "memory_interop", "pool_size": "10", "reconnect_timeout": "10"}
# Without these, a server that vanishes is noticed only after hours.
_LIBPQ_DEFAULTS = {
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "4",
    "tcp_user_timeout": "30000",
    "fallback_application_name": "memory-interop",
}


@dataclass(frozen=True)
class Address:
    name: str
    schema: str
    pool_size: int
    reconnect_timeout: int
    libpq: dict[str, Any] = field(repr=False)


def parse_address(location: str) -> Address:
    """Raises `InvalidInput` for a malformed URL, without quoting it: any part of it could be the password."""
    url = _URL.fullmatch(location)
    # With an @ among the options and no / before them, libpq would take their end for the host.
    if url is None or re.search(r"\?\w+=", url["start"]):
        raise _malformed()
    own, others = dict(_OWN_OPTIONS), []
    for option in filter(None, url["query"].split("&")):
        name, _, value = option.partition("=")
        if name in own:
            own[name] = unquote(value)
        else:
            others.append(option)
    try:
        given = conninfo_to_dict(f"{url['start']}{url['place']}?{'&'.join(others)}")
    except (psycopg.Error, UnicodeError):
        given = None
    if given is None or "@" in url["place"] or not re.fullmatch(r"[0-9,]*", str(given.get("port", ""))):
        raise _malformed()
    if not _SCHEMA.fullmatch(own["schema"]):
        raise InvalidInput("The location's schema must be up to 63 small letters, digits and underscores. Rename it.")
    name = "postgresql://" + "".join(
        form.format(given[part])
        for part, form in (("user", "{}@"), ("host", "{}"), ("port", ":{}"), ("dbname", "/{}"))
        if part in given
    )
    if own["schema"] != _OWN_OPTIONS["schema"]:
        name += f"?schema={own['schema']}"
    if "," in str(given.get("host", "")) and "PGTARGETSESSIONATTRS" not in os.environ:
        given.setdefault("target_session_attrs", "primary")  # a standby would answer without the latest writes
    return Address(
        name,
        own["schema"],
        _number(own, "pool_size", least=1),
        _number(own, "reconnect_timeout", least=0),
        {**_LIBPQ_DEFAULTS, **given, "client_encoding": "UTF8"},
    )


def _number(options: dict[str, str], name: str, least: int) -> int:
    if not re.fullmatch(r"[0-9]{1,6}", options[name]) or int(options[name]) < least:
        raise InvalidInput(f"The location's {name} must be a whole number of at least {least}.")
    return int(options[name])


def _malformed() -> InvalidInput:
    return InvalidInput(
        "The location is not a valid PostgreSQL URL. Write postgresql://user:password@host:port/database, with any "
        f"of @ / % in the password percent-encoded. Its options are libpq's and {', '.join(_OWN_OPTIONS)}."
    )
