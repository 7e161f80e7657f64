#!/usr/bin/env bash
# Makes a Docker image of a sample app from tests/apps on .NET 10, out of local files alone.
#
# Usage: scripts/build-app-image.sh NAME TAG
#
# Like many production images it has no shell and no DOTNET_ variable, and runs the app as pid 1 of uid 1654.

# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/lib/common.sh"

name=${1:?usage: build-app-image.sh NAME TAG}
tag=${2:?usage: build-app-image.sh NAME TAG}
dll=$("$ROOT/scripts/build-app.sh" "$name" 10)
dotnet=$("$ROOT/scripts/dotnet.sh" 10)
framework=$(printf '%s\n' "$dotnet"/shared/Microsoft.NETCore.App/10.* | sort -V | tail -n 1)
openssl=$(PATH=$PATH:/sbin ldconfig -p | awk '$1 ~ /^libssl\.so\.[0-9]/ && !found++ {print $NF}')

# A tree of links, which tar follows.
tree=$(mktemp -d)
trap 'rm -rf "$tree"' EXIT
place() { mkdir -p "$tree$2" && ln -sf "$1" "$tree$2/"; }

place "$dotnet/dotnet" /dotnet
place "$dotnet/host" /dotnet
place "$framework" /dotnet/shared/Microsoft.NETCore.App
for file in "${dll%.dll}".{dll,pdb,runtimeconfig.json}; do
    place "$file" /app
done
place "$openssl" /lib
ldd "$framework/libcoreclr.so" "$openssl" | awk '$2 == "=>" {print $3, "/lib"} $1 ~ /^\/.*[^:]$/ {print $1, "/" }' |
    while read -r library folder; do
        if [ "$folder" = / ]; then folder=$(dirname "$library"); fi
        place "$library" "$folder"
    done
mkdir --mode 1777 "$tree/tmp"
chmod 755 "$tree"

# The largest files that no sample app loads.
unused=('*.Xml.dll' '*.Data.*' '*DataContract*' '*VisualBasic*' '*.Net.*' '*.Expressions.*' 'libmscord*' 'libclrgc*')
tar --create --dereference --directory "$tree" "${unused[@]/#/--exclude=}" . |
    docker import --change 'USER 1654' --change "ENTRYPOINT [\"/dotnet/dotnet\", \"/app/$name.dll\"]" \
        --change 'CMD ["mix"]' - "$tag"
