#!/bin/bash
# Unpacks Debian's source of Linux 6.12, Node, Redis or QEMU, unless it is cached, and prints its folder.
# Needs no root, and leaves the system's apt configuration alone.
set -euo pipefail

cache=${UNDERPASS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/underpass}

# Each of these runs in an empty folder, and leaves the source in ./tree.
unpack_linux() {
	apt-get -qq download linux-source-6.12
	mkdir tree
	dpkg-deb --fsys-tarfile linux-source-6.12_*.deb |
		tar -xO ./usr/src/linux-source-6.12.tar.xz |
		tar -xJ -C tree --strip-components=1
}

unpack_package() {
	# Few systems list source archives, so mirror the binary ones in a private list.
	# shellcheck disable=SC2016 # apt expands these fields.
	apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' \
		'Origin: Debian' 'Component: main' | sort -u >sources.list
	mkdir -p lists/partial
	local apt=(apt-get -qq -o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=-
		-o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD")
	"${apt[@]}" update
	"${apt[@]}" source --download-only "$name"
	dpkg-source -q --no-check -x "$name"_*.dsc tree
}

case ${1-} in
linux) name=$1 unpack=unpack_linux ;;
nodejs | redis | qemu) name=$1 unpack=unpack_package ;;
*)
	echo "usage: $0 linux|nodejs|redis|qemu" >&2
	exit 2
	;;
esac

sources=$cache/sources
mkdir -p "$sources"
exec {lock}>"$sources/$name.lock"
flock "$lock"

if [[ ! -d $sources/$name ]]; then
	echo "Fetching Debian's source of $name" >&2
	staging=$(mktemp -d "$sources/staging.XXXXXX")
	trap 'rm -rf "$staging"' EXIT
	cd "$staging"
	"$unpack" >&2
	mv tree "$sources/$name"
fi
echo "$sources/$name"
