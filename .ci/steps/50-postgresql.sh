# The tests start and stop their own servers and poolers.
if ! PATH=$PATH:/usr/sbin command -v pgbouncer >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends pgbouncer >/dev/null
fi
MEMORY_INTEROP_TEST_POSTGRES_BIN=$(conda_env postgresql postgresql=18 pgvector)
export MEMORY_INTEROP_TEST_POSTGRES_BIN
strict_pytest .venv --group=postgresql
