# The tests start and stop their own servers and poolers.
debian_program pgbouncer pgbouncer
MEMORY_INTEROP_TEST_POSTGRES_BIN=$(conda_env postgresql postgresql=18 pgvector)
export MEMORY_INTEROP_TEST_POSTGRES_BIN
strict_pytest .venv --group=postgresql
