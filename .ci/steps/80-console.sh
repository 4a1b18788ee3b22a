# The console in real browsers, driven by Playwright: Chromium on SQLite and on PostgreSQL, and Firefox on SQLite.
# The group sign-in has a real issuer, oidc-provider, through which the console and the MCP SDK's OAuth client sign in.
debian_program chromium chromium fonts-dejavu-core  # its libraries are also those that Firefox needs
debian_program chromium-headless-shell chromium-headless-shell
MEMORY_INTEROP_TEST_FIREFOX=$(conda_env firefox firefox=157)/firefox
MEMORY_INTEROP_TEST_POSTGRES_BIN=$(conda_env postgresql postgresql=18 pgvector)
export MEMORY_INTEROP_TEST_FIREFOX MEMORY_INTEROP_TEST_POSTGRES_BIN
build_env console
npm ci --silent --ignore-scripts --prefix tests/server/sign_in/issuer

# All at once, since a browser's test often waits.
runs=("--group=console" "--group=console-postgresql" "--group=console --browser=firefox" "--group=sign-in")
for n in "${!runs[@]}"; do
  strict_pytest .venv-console ${runs[n]} -p no:cacheprovider >"$SCRATCH/$n" 2>&1 &
  pids[n]=$!
done
failed=0
for n in "${!runs[@]}"; do
  wait "${pids[n]}" || failed=1
  echo "pytest ${runs[n]}"
  cat "$SCRATCH/$n"
done
exit $failed
