# The real client against a stand-in, or against the server that MEMORY_INTEROP_TEST_KURRENTDB_URL names.
PATH=$(conda_env compose docker-compose):$PATH
build_env kurrentdb
check_types kurrentdb
strict_pytest .venv-kurrentdb --group=kurrentdb --timeout 900
