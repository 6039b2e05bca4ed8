#!/usr/bin/env bash
# Lints, checks types and runs the tests. Arguments go to pytest.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/env.sh"
set_up test
cd "$root"
"$bin/ruff" check .
"$bin/ruff" format --check .
"$bin/mypy"
# The tests work on small tensors, which gain from processes and not from threads.
OMP_NUM_THREADS=1 "$bin/pytest" --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder "$@"
