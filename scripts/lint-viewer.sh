#!/usr/bin/env bash
# Type-checks, lints and checks the format of the viewer's page. With --write, mends what can be mended.

# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/lib/common.sh"

tools=$CACHE/page-tools
conda_install "$tools" biome=2.4 typescript=5.9 || say "Without micromamba, biome and tsc are taken from PATH"
# conda-forge's tsc finds its files through CONDA_PREFIX.
export PATH=$tools/bin:$PATH CONDA_PREFIX=$tools

cd "$ROOT/converter/page"
biome check --error-on-warnings "$@" .
tsc --project .
