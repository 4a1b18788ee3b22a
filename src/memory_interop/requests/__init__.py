"""The request table: each operation of a store, declared once. `MemoryStore.run` takes any of them.

The remote client, the server's routes, the OpenAPI file and access control all follow from these classes.
"""
