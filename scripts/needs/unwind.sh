#!/usr/bin/env bash
# Installs what builds and runs the arm64 program whose stacks the unwinder is tested on.

# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

apt_install clang lld qemu-user
