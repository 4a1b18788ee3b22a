# Every backend on its real engine, or on a stand-in where there is none. The tests start and stop their own servers.
build_env backends
check_types backends
npm ci --silent --ignore-scripts --prefix tests/backends
MEMORY_INTEROP_TEST_POSTGRES_BIN=$(conda_env postgresql postgresql=18 pgvector)
MEMORY_INTEROP_TEST_PROGRAMS=$(conda_env redis redis-server):$(conda_env mongodb mongodb)
export MEMORY_INTEROP_TEST_POSTGRES_BIN MEMORY_INTEROP_TEST_PROGRAMS
MEMORY_INTEROP_TEST_DATA=${MEMORY_INTEROP_TEST_DATA:-../shared/data} strict_pytest .venv-backends --group=backends

# The example plugin as its users would get it: a package of its own, tested away from the checkout.
"$UV" --no-config --quiet venv --python .venv "$SCRATCH/env"
"$UV" --no-config --quiet pip install --python "$SCRATCH/env" ".[testing]" ./examples/backend-plugin
cp examples/backend-plugin/test_shelf.py "$SCRATCH"
(cd "$SCRATCH" && env/bin/python -m pytest -q test_shelf.py)
