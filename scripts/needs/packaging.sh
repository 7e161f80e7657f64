#!/usr/bin/env bash
# Installs what builds the packages, and what reads their man pages.

# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

apt_install binutils jq man-db zip
