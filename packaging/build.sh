#!/bin/bash
# Packs what `make build` has made into target/deb/, and checks the packages with lintian.
set -euo pipefail
cd "$(dirname "$0")/.."
export TOP=$PWD

version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
if [[ $(dpkg-parsechangelog -l packaging/debian/changelog -S Version) != "$version" ]]; then
	echo "packaging/debian/changelog does not start with version $version" >&2
	exit 1
fi

# A packaged daemon should have a random address, and get the distribution's fixes to its libraries.
UNDERPASS_HARDENED=1 cargo build --release --workspace

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/underpass"
cp -r packaging/debian "$work/underpass"
packaging/notices.py >"$work/underpass/crates.txt"
if ! (cd "$work/underpass" && dpkg-buildpackage --build=binary --no-sign) &>"$work/log"; then
	cat "$work/log" >&2
	exit 1
fi
rm -rf target/deb
mkdir -p target/deb
cp "$work"/*.deb target/deb
lintian --allow-root --fail-on error,warning "$work"/*.changes
ls target/deb/*.deb
