# The tests start and stop their own servers.
MEMORY_INTEROP_TEST_POSTGRES_BIN=$(conda_env postgresql postgresql=18 pgvector)
export MEMORY_INTEROP_TEST_POSTGRES_BIN MEMORY_INTEROP_TEST_SCHEMATHESIS=$PWD/.venv-schemathesis/bin/schemathesis
build_env schemathesis
build_env otlp
strict_pytest .venv-otlp --group=service-tools
strict_pytest .venv --group=service
