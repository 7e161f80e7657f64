#!/usr/bin/env bash
# Installs Compose, and the Kubernetes API server that checks the manifests. Docker itself must be there.

# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

docker compose version >/dev/null 2>&1 || conda_program docker-compose docker-compose

if ! { have kube-apiserver && have kubectl && have etcd; }; then
    conda_install "$CACHE/kubernetes" kubernetes-server=1.34 kubernetes-client=1.34 etcd
    mkdir -p "$CACHE/bin"
    ln -sf "$CACHE"/kubernetes/bin/{kube-apiserver,kubectl,etcd} "$CACHE/bin"
fi
apt_install openssl
