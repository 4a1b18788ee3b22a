# The manual's steps, with a wheel in an empty environment.
"$UV" build --quiet --wheel --out-dir "$SCRATCH/dist"
"$UV" --no-config --quiet venv --python .venv "$SCRATCH/env"
"$UV" --no-config --quiet pip install --compile-bytecode --python "$SCRATCH/env" "$(echo "$SCRATCH"/dist/*.whl)[server,postgresql]"
MEMORY_INTEROP_TEST_POSTGRES_BIN=$(conda_env postgresql postgresql=18 pgvector)
export MEMORY_INTEROP_TEST_POSTGRES_BIN MEMORY_INTEROP_TEST_COMMAND=$SCRATCH/env/bin/memory-interop
strict_pytest .venv --group=journey
