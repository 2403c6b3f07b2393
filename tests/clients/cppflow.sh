#!/bin/bash
# What cppflow needs. A program of ours makes the same calls as its headers.
source "$(dirname "$0")/common.sh"

quietly cc -I"$prefix/include" -I"$clients/../../examples" "$clients/cppflow/client.c" -o client \
  -L"$prefix/lib" -Wl,-rpath-link,"$prefix/lib" -ltensorflow
with_library ./client
