build_env kagent
MEMORY_INTEROP_TEST_PROGRAMS=$(conda_env nginx nginx)
export MEMORY_INTEROP_TEST_PROGRAMS
strict_pytest .venv-kagent --group=kagent
