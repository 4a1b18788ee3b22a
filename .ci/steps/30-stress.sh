# The quick, seeded forms of `make stress`.
strict_pytest .venv -n auto --group=stress tests/stress
