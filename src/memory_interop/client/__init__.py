"""The engine that asks a server."""
