#!/bin/bash
# Installs the latest commit as a user of cargo would, and accelerates a program with it elsewhere.
set -euo pipefail
cd "$(dirname "$0")/../.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
name=underpass-${work##*.}
git clone --quiet . "$work/$name"
cargo install --quiet --locked --git "file://$work/$name" --root "$work" \
	--target-dir "${INSTALL_TARGET_DIR:-$PWD/target/install}" underpass
# No checkout may be left for it to find, not even cargo's own.
rm -rf "${work:?}/$name" "${CARGO_HOME:-$HOME/.cargo}"/git/{checkouts,db}/"$name"-*

cd "$work"
bin/underpass vm --with dd -- underpass run --require --eager --summary -- \
	dd if=/dev/zero of=/dev/null bs=64 count=5000 2>summary
grep -E '^Bypassed (9[0-9]{3}|10[0-9]{3}) of' summary
