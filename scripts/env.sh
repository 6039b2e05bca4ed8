# Sourced by the other scripts. `set_up EXTRAS` makes .venv hold this checkout, with the tested
# versions of its dependencies. It installs again only when those have changed.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
bin=$root/.venv/bin

set_up() {
    local extras=${1:-}
    local stamp=$root/.venv/installed-${extras:-base}
    local wanted
    wanted="$root $(cat "$root/pyproject.toml" "$root/constraints.txt" | cksum)"
    [[ -f $stamp && $(<"$stamp") == "$wanted" ]] && return
    echo "Installing into $root/.venv" >&2
    [[ -x $bin/pip ]] || "${PYTHON:-python3}" -m venv "$root/.venv"
    # To standard error, since `probreward reward` writes its results to standard output.
    "$bin/python" -m pip install --quiet --constraint "$root/constraints.txt" \
        --editable "$root${extras:+[$extras]}" >&2
    echo "$wanted" >"$stamp"
}
