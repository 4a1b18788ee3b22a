# The package as users get it: a wheel, and a git URL, each run away from the checkout.
"$UV" build --quiet --wheel --out-dir "$SCRATCH/dist"
for source in "$SCRATCH"/dist/*.whl "git+file://$PWD"; do
  "$UV" --no-config --quiet venv --clear --python .venv "$SCRATCH/env"
  (
    cd "$SCRATCH"
    "$UV" --quiet pip install --python env "$source"
    env/bin/memory-interop demo >demo.txt
    grep -A1 'as_of position' demo.txt | grep '3 March'
  )
done

# uv applies a project's own settings to an install in its clone, and those must leave no extra's packages out.
"$UV" pip install --dry-run --python "$SCRATCH/env" ".[langgraph]" 2>&1 | grep ' + langgraph=='
