# The benchmark data is not ours to ship. docs/benchmarks.md says where to get it.
MEMORY_INTEROP_TEST_DATA=${MEMORY_INTEROP_TEST_DATA:-../shared/data} strict_pytest .venv --group=recall
