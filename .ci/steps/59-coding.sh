# The real Claude Code, Codex and Gemini CLI, in a network namespace that has only loopback.
debian_program ip iproute2
npm ci --silent --ignore-scripts --prefix tests/coding/clients
node tests/coding/clients/node_modules/@anthropic-ai/claude-code/install.cjs  # links its binary into place
HOME=$SCRATCH HF_HOME=${HF_HOME:-$HOME/.cache/huggingface} .venv/bin/memory-interop --location :memory: doctor >/dev/null  # fetches the model
export -f strict_pytest
unshare --map-root-user --net bash -c 'ip link set lo up && strict_pytest .venv --group=coding'
