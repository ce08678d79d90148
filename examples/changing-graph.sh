#!/usr/bin/env bash
# Trains on a graph, appends a day, and trains on from there. Run it from the repository's root.
set -euo pipefail
cleave=${CLEAVE_BIN:-./cleave}
out=${1:-results}

"$cleave" import examples/shop --name shop
"$cleave" train examples/typed.yaml --set dataset=shop --out "$out/monday"
"$cleave" append shop examples/shop/changes
"$cleave" train examples/typed.yaml --set dataset=shop --out "$out/tuesday" \
  --set "train.init_from=$out/monday" --set train.epochs=2
