build_env agentstack
check_types agentstack
strict_pytest .venv-agentstack --group=agentstack
