#!/usr/bin/env bash
# Runs `probreward` with these arguments, installing it first if need be.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/env.sh"
set_up
exec "$bin/probreward" "$@"
