# shellcheck shell=bash
# Sourced by each client's script, which is run as `NAME.sh PREFIX WORK`: PREFIX holds include/ and lib/, and WORK
# keeps downloads and builds between runs. With ON_TENSORFLOW=1, PREFIX may hold TensorFlow itself, for comparison.
set -euo pipefail

client=$(basename "$0" .sh)
clients=$(dirname "$(realpath "$0")")
# shellcheck disable=SC2034
demo=$clients/../../examples/demo_model
usage="usage: $0 PREFIX WORK"
installed=$(realpath "${1:?$usage}")
mkdir -p "${2:?$usage}/$client"
cd "$2/$client"
work=$PWD
# One path for any prefix, so that changing libraries rebuilds nothing.
prefix=$work/prefix
ln -sfn "$installed" "$prefix"

fail() {
  echo "$client: $*" >&2
  exit 1
}

# need COMMAND PACKAGES: stops unless the command is there.
need() { command -v "$1" >/dev/null || fail "$1 is missing; on Debian or Ubuntu, install $2"; }

# Runs a command and shows its output only if it fails.
quietly() {
  "$@" >"$work/step.log" 2>&1 || { tail -n 60 "$work/step.log" >&2 && fail "$1 failed"; }
}

# Runs a command on the library in PREFIX, and asks the dynamic loader whether that is what it loaded.
with_library() (
  status=0
  rm -f "$work"/loader.*
  LD_LIBRARY_PATH=$prefix/lib LD_DEBUG=libs LD_DEBUG_OUTPUT=$work/loader "$@" || status=$?
  loaded=$(sed -nE 's/.*calling init: (.*libtensorflow(_cc)?\.so.*)/\1/p' "$work"/loader.* | sort -u)
  [ -n "$loaded" ] || fail "no libtensorflow was loaded"
  while read -r library; do
    [ -n "${ON_TENSORFLOW:-}" ] || grep -q _ZN6runnel "$library" || fail "$library was loaded, which is not Runnel"
  done <<<"$loaded"
  exit $status
)
