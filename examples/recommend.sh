#!/usr/bin/env bash
# Trains a link model, scores some pairs, and recommends items. Run it from the repository's root.
set -euo pipefail
cleave=${CLEAVE_BIN:-./cleave}
out=${1:-results}

"$cleave" train examples/links.yaml --out "$out/links"
"$cleave" score --model "$out/links" --type bought examples/shop/pairs.csv
"$cleave" recommend --model "$out/links" --type bought --top 3 user0 user1
