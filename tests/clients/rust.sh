#!/bin/bash
# The tests that the tensorflow crate ships, and those of its examples that need no Python.
source "$(dirname "$0")/common.sh"
need cargo cargo

export PKG_CONFIG_PATH=$prefix/lib/pkgconfig CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0
# Without this module, the crate's build would download TensorFlow.
pkg-config --exists tensorflow || fail "$installed has no tensorflow.pc"
if [ ! -d crate ]; then
  rm -rf fetch
  quietly cargo new --vcs none fetch
  (cd fetch && quietly cargo add tensorflow@=0.21.0 && quietly cargo vendor)
  mv fetch/vendor/tensorflow crate
  rm -rf fetch
fi
cd crate
examples=(addition regression regression_checkpoint regression_savedmodel xor)
options=(--locked --features "eager,tensorflow_unstable")
quietly cargo test "${options[@]}" --lib --no-run
quietly cargo build "${options[@]}" "${examples[@]/#/--example=}"

status=0
with_library cargo test "${options[@]}" --lib >"$work/tests.log" 2>&1 || status=$?
echo "rust: $(grep '^test result' "$work/tests.log")"
[ $status = 0 ] || fail "see $work/tests.log"
for example in "${examples[@]}"; do
  TMPDIR=$work quietly with_library "target/debug/examples/$example"
done
echo "rust: ${#examples[@]} examples pass"
