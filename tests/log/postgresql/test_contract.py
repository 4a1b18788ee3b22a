from memory_interop.testing import LogContract


class TestPostgresqlLog(LogContract):
    pass
