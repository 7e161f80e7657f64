#!/usr/bin/env bash
# Installs the programs that read what the converter writes.

# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

have go || apt_install golang-go
