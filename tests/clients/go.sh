#!/bin/bash
# The tests of wamuir/graft, TensorFlow's Go binding.
source "$(dirname "$0")/common.sh"
need go golang

module=github.com/wamuir/graft
[ -f go.mod ] || quietly go mod init client
quietly go get -t $module/tensorflow/op@v0.10.0 $module/tensorflow@v0.10.0
export CGO_CFLAGS=-I$prefix/include CGO_LDFLAGS="-L$prefix/lib -Wl,-rpath-link,$prefix/lib"
status=0
with_library go test -count=1 -vet=off -v $module/tensorflow $module/tensorflow/op >tests.log 2>&1 || status=$?
echo "go: $(grep -c '^--- PASS' tests.log) of $(grep -cE '^=== RUN +[^/]+$' tests.log) tests pass"
[ $status = 0 ] || fail "see $work/tests.log"
