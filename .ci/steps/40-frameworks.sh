# CrewAI's packages conflict with the other frameworks', so its tests and its page run apart. The matrix uses both.
for env in frameworks crewai; do
  build_env $env
  check_types $env
done
strict_pytest .venv-frameworks --disable-warnings --group=frameworks
strict_pytest .venv-crewai --disable-warnings --group=crewai
