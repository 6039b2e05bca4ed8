#!/usr/bin/env bash
# Runs one of scripts/benchmarks, with its peers: benchmark.sh NAME [options]
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/env.sh"
name=${1:?name a benchmark: one of those in docs/benchmarks.md, such as text or scoring}
set_up benchmark
exec "$bin/python" "$root/scripts/benchmarks/$name.py" "${@:2}"
