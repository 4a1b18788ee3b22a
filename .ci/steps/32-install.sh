# The package as users get it: from a wheel, a clone and a git URL, each run away from the checkout.
"$UV" build --quiet --out-dir "$SCRATCH/dist"  # the wheel is made from the source archive
extras=$(.venv/bin/python -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["optional-dependencies"])')
for source in "$SCRATCH"/dist/*.whl "file://$PWD" "git+file://$PWD"; do
  "$UV" --no-config --quiet venv --clear --python .venv "$SCRATCH/env"
  (
    cd "$SCRATCH"
    "$UV" --quiet pip install --python env "$source"
    env/bin/memory-interop demo >demo.txt
    grep -- '- user: I moved to Lisbon' demo.txt
  )
done

# Each extra resolves. Other steps install them. uv applies a project's own settings in its clone, so this runs there.
for extra in $extras; do
  "$UV" pip install --dry-run --python "$SCRATCH/env" ".[$extra]" >"$SCRATCH/$extra.txt" 2>&1 || { cat "$SCRATCH/$extra.txt"; exit 1; }
done
grep ' + langgraph==' "$SCRATCH/langgraph.txt"

"$(conda_env actionlint actionlint)/actionlint"
