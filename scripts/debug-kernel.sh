#!/bin/bash
# Builds the debug kernel unless the cache has it, and prints the folder that
# `underpass vm --kernel-dir` takes.
set -euo pipefail

here=$(dirname "$(readlink -f "$0")")
fragment=$here/debug-kernel.config
cache=${UNDERPASS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/underpass}
build=$cache/debug-kernel

# Kconfig drops an option silently when its dependencies are not met, and a missing checker would
# let every test pass.
check_config() {
	local missing
	if missing=$(grep '^CONFIG_' "$fragment" | grep -Fxv -f "$build/.config"); then
		printf 'debug-kernel: Kconfig dropped these; add what they depend on to %s:\n%s\n' \
			"$fragment" "$missing" >&2
		exit 1
	fi
}

mkdir -p "$build"
exec {lock}<"$build"
flock "$lock"

if ! cmp -s "$fragment" "$build/built.config"; then
	source=$("$here/debian-source.sh" linux)
	echo "Building the debug kernel in $build" >&2
	# The caller's make would pass its own flags and variables down.
	kbuild=(env -u MAKEFLAGS -u MAKELEVEL make -s -C "$source" O="$build")
	"${kbuild[@]}" KCONFIG_ALLCONFIG="$fragment" allnoconfig >&2
	check_config
	"${kbuild[@]}" -j"$(nproc)" bzImage modules >&2
	cp "$fragment" "$build/built.config"
fi
echo "$build"
