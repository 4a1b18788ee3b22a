build_env learning
strict_pytest .venv-learning --group=learning
