from memory_interop.testing import LogContract


class TestSqliteLog(LogContract):
    pass
