#!/usr/bin/env bash
# Installs the browser in which the viewer is tested.

# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

have chromium || apt_install chromium fonts-dejavu-core
