#!/usr/bin/env bash
# Makes a self-contained folder of a sample app from tests/apps, on .NET 10, and prints its program's path.
#
# Usage: scripts/publish-app.sh NAME

# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/lib/common.sh"

name=${1:?usage: publish-app.sh NAME}
dll=$("$ROOT/scripts/build-app.sh" "$name" 10)
output=$TARGET/apps/$name-self-contained

publish() {
    local sdk host placeholder offset
    sdk=$("$ROOT/scripts/dotnet.sh" 10)
    rm -rf "$output"
    mkdir -p "$output"
    cp "$dll" "${dll%.dll}.pdb" "$(newest "$sdk"/shared/Microsoft.NETCore.App/10.*)"/*.{dll,so} \
        "$(newest "$sdk"/host/fxr/10.*)/libhostfxr.so" "$output"
    echo '{"runtimeOptions": {"configProperties": {"System.Globalization.Invariant": true},
        "includedFrameworks": [{"name": "Microsoft.NETCore.App", "version": "10.0.0"}]}}' >"$output/$name.runtimeconfig.json"

    # The SDK's host has the SHA-256 of "foobar" where the app's name goes.
    host=$output/host
    cp "$(newest "$sdk"/packs/Microsoft.NETCore.App.Host.*/10.*/runtimes/*/native/apphost)" "$host"
    placeholder=$(printf foobar | sha256sum | cut -c 1-64)
    offset=$(grep --byte-offset --only-matching --text --max-count 1 "$placeholder" "$host" | cut -d : -f 1)
    printf '%s.dll\0' "$name" | dd of="$host" bs=1 seek="$offset" conv=notrunc status=none
    chmod +x "$host"
    mv "$host" "$output/$name"
}

lock "$output"
if [ ! "$output/$name" -nt "$dll" ] || [ "$0" -nt "$output/$name" ]; then
    publish
fi
echo "$output/$name"
