# The guides, followed with a wheel in an empty environment.
debian_program curl curl
"$UV" build --quiet --wheel --out-dir "$SCRATCH/dist"
"$UV" --no-config --quiet venv --python .venv "$SCRATCH/env"
"$UV" --no-config --quiet pip install --python "$SCRATCH/env" pytest pytest-timeout \
  "$(echo "$SCRATCH"/dist/*.whl)[server,postgresql,langgraph,mem0]"
MEMORY_INTEROP_TEST_POSTGRES_BIN=$(conda_env postgresql postgresql=18 pgvector)
export MEMORY_INTEROP_TEST_POSTGRES_BIN
strict_pytest "$SCRATCH/env" --group=journey
