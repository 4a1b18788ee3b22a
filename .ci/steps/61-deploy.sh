# No Docker engine or cluster is needed: the tests render the files, and run what they describe as a plain process.
PATH=$(conda_env helm kubernetes-helm=4.2.0):$(conda_env compose docker-compose):$PATH
MEMORY_INTEROP_TEST_POSTGRES_BIN=$(conda_env postgresql postgresql=18 pgvector)
export MEMORY_INTEROP_TEST_POSTGRES_BIN
build_env deploy
strict_pytest .venv-deploy --group=deploy
