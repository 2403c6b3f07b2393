#!/bin/bash
# The specs of tfjs-core, on the backend of tfjs-node.
source "$(dirname "$0")/common.sh"
need npm npm

# The package's install script would download TensorFlow.
[ -d node_modules ] || quietly npm install --prefix . --ignore-scripts --no-audit --no-fund \
  @tensorflow/tfjs-node@4.22.0 esbuild@0.25.0 jasmine@4.2.1
PATH=$work/node_modules/.bin:$PATH
cd node_modules/@tensorflow/tfjs-node
if [ ! -f dist/specs.js ]; then
  ln -sfn "$prefix" deps
  node_prefix=$(dirname "$(dirname "$(realpath "$(command -v node)")")")
  quietly npm exec --no -- node-pre-gyp rebuild --build-from-source --nodedir="$node_prefix"
  cp dist/run_tests.js src/
  quietly esbuild src/run_tests.js --bundle --outfile=dist/specs.js --platform=node --main-fields=module,main \
    --ignore-annotations --external:{jasmine,yargs,node-fetch,@mapbox/node-pre-gyp}
fi

# Left out: specs that need a network, a browser or a worker.
skipped='http|browser|platform|Platform|worker|fetch'
status=0
with_library node dist/specs.js --grep "^(?!.*($skipped))" >"$work/tests.log" 2>&1 || status=$?
echo "node: $(grep -E '^(Ran )?[0-9]+ .*specs?\b' "$work/tests.log" | paste -sd ' ')"
[ $status = 0 ] || fail "see $work/tests.log"
