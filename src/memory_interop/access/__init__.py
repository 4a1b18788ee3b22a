"""Tokens, grants and consent. This needs none of the server's packages."""
