#!/bin/bash
# Graph construction bound with OCaml's ctypes.
source "$(dirname "$0")/common.sh"
need ocamlfind "ocaml-nox ocaml-findlib libctypes-ocaml-dev"

cp "$clients/ocaml/client.ml" .
quietly ocamlfind ocamlopt -package ctypes.foreign -thread -linkpkg client.ml -o client \
  -cclib "-L$prefix/lib -Wl,-rpath-link,$prefix/lib,--no-as-needed -ltensorflow"
with_library ./client
