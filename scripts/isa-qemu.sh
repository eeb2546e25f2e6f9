#!/bin/bash
# Builds the QEMU with JMPS and RETS into the cache, where `underpass vm --isa` finds it, and prints
# its path. A later run rebuilds only what has changed.
set -euo pipefail

top=$(dirname "$(readlink -f "$0")")/..
ours=$top/isa/qemu
cache=${UNDERPASS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/underpass}
folder=$(realpath -m "$cache/isa-qemu")
tree=$folder/source

# Leaves an unchanged file its time.
update() {
	cmp -s "$1" "$tree/$2" || cp "$1" "$tree/$2"
}

# Starts from Debian's files each time, so that an interrupted run leaves nothing half patched.
apply_patch() {
	local name
	rm -f "$folder/applied.patch"
	while read -r name; do
		cp --remove-destination "$source/$name" "$tree/$name"
	done < <(cd "$source" && find target/i386 -type f)
	patch --silent --force --fuzz=0 --no-backup-if-mismatch -d "$tree" -p1 <"$ours/hooks.patch"
	cp "$ours/hooks.patch" "$folder/applied.patch"
}

configure() {
	"$tree/configure" --target-list=x86_64-softmmu --with-devices-x86_64=lab \
		--without-default-devices --without-default-features --with-git-submodules=ignore \
		--firmwarepath=/usr/share/qemu:/usr/share/seabios --disable-install-blobs \
		--disable-debug-info --disable-werror --disable-tools --disable-docs --enable-fdt=system \
		--extra-cflags="-O1 -Wno-maybe-uninitialized"
}

mkdir -p "$folder/build"
exec {lock}<"$folder"
flock "$lock"

source=$("$top/scripts/debian-source.sh" qemu)
if [[ ! -d $tree ]]; then
	rm -rf "$tree.new"
	cp -a "$source" "$tree.new"
	mv "$tree.new" "$tree"
fi
cmp -s "$ours/hooks.patch" "$folder/applied.patch" || apply_patch
for name in safe.h safe-decode.c.inc safe_helper.c; do
	update "$ours/$name" "target/i386/tcg/$name"
done
update "$top/kernel/safecall/architecture.h" target/i386/tcg/safe-architecture.h
update "$ours/devices.mak" configs/devices/x86_64-softmmu/lab.mak

cd "$folder/build"
unset MAKEFLAGS MAKELEVEL
if [[ ! -e build.ninja ]]; then
	echo "Building QEMU in $folder" >&2
	configure >configure.log 2>&1 || { tail -n 20 configure.log >&2 && exit 1; }
fi
ninja --quiet -j"${JOBS:-$(nproc)}" qemu-system-x86_64 >&2
# A new file, since a guest may be running from the old one.
cmp -s qemu-system-x86_64 ../qemu-system-x86_64 || {
	cp qemu-system-x86_64 ../qemu.new && mv ../qemu.new ../qemu-system-x86_64
}
echo "$folder/qemu-system-x86_64"
