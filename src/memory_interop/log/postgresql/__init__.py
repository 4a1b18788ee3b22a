"""The log in PostgreSQL 15 or later. It needs no extension, and can be spread over a cluster with Citus."""

from .log import PostgresqlLog

__all__ = ["PostgresqlLog"]
