build_env importers
strict_pytest .venv-importers --group=importers
