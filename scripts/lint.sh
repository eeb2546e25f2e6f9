#!/bin/bash
# Runs every static check, and fails if any of them does.
set -uo pipefail
cd "$(dirname "$0")/.." || exit

cache=$(realpath -m "${UNDERPASS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/underpass}")
module_source=${UNDERPASS_MODULE_SOURCE:-kernel}
failures=()

check() {
	echo "lint: $*"
	"$@" || failures+=("$*")
}

shell_scripts() {
	# Scripts elsewhere are known by their #! line.
	local others
	mapfile -d '' others < <(
		git grep -zlIE '^#!.*[/ ](ba|da)?sh$' -- ':!*.rs' ':!*.md' ':!.ci/run' ':!scripts/*.sh'
	)
	shellcheck .ci/run scripts/*.sh "${others[@]}"
}

python_types() {
	local sources
	mapfile -d '' sources < <(git ls-files -z '*.py')
	mypy --strict --cache-dir=target/mypy "${sources[@]}"
}

# Debian ships checkpatch only inside the kernel's source archive.
fetch_checkpatch() (
	mkdir -p "$cache" && staging=$(mktemp -d "$cache/checkpatch.XXXXXX") || exit
	trap 'rm -rf "$staging"' EXIT
	cd "$staging" &&
		apt-get download -qq -o APT::Sandbox::User="$(id -un)" linux-source-6.12 &&
		dpkg-deb -x ./*.deb . &&
		tar -xf usr/src/linux-source-6.12.tar.xz --strip-components=1 --occurrence \
			linux-source-6.12/scripts/{checkpatch.pl,spelling.txt,const_structs.checkpatch} &&
		{ mv -T scripts "$cache/checkpatch" || [[ -d $cache/checkpatch ]]; }
)

kernel_style() {
	[[ -d $cache/checkpatch ]] || fetch_checkpatch || return
	# The module stands in for the entry code, which is the one place where ENOSYS belongs.
	find "$module_source" -name '*.[ch]' ! -name '*.mod.c' -print0 |
		xargs -0 "$cache/checkpatch/checkpatch.pl" --no-tree --terse --show-types --quiet \
			--no-summary --ignore ENOSYS --file
}

# Builds a fresh copy, because kbuild warns only about the files that it compiles.
module_warnings() (
	cargo build --quiet --release --bins || exit
	module=$(cargo run --quiet --release --bin underpass -- vm --kernel "$1" --prepare) || exit
	work=$(mktemp -d) || exit
	trap 'rm -rf "$work"' EXIT
	cp -r "$module_source/." "$work"
	PATH=${module%/*}/tools:$PATH env -u MAKEFLAGS make --silent --jobs="$(nproc)" --output-sync -C "${module%/*}/build" \
		M="$work" W=1 "${@:2}" modules &>"$work/log"
	status=$?
	# Warnings inside the kernel's own headers are not ours to fix.
	if ((status != 0)) || grep -Eq "^($work/|[a-z]+[./]).*(warning|error):|^WARNING:" "$work/log"; then
		sed "s|$work|$module_source|g" "$work/log" >&2
		exit 1
	fi
)

check cargo fmt --all --check
check cargo clippy --quiet --workspace --all-targets -- -D warnings
check cargo fmt --manifest-path kubernetes/agent/Cargo.toml --check
check cargo clippy --quiet --manifest-path kubernetes/agent/Cargo.toml --all-targets -- -D warnings
check shell_scripts
check python_types
check kernel_style
check module_warnings 6.1 C=2
check module_warnings 6.12 C=2 UNDERPASS_JMPS=y
# Debian 12's sparse is too old for this kernel's headers.
check module_warnings latest UNDERPASS_JMPS=y

if ((${#failures[@]})); then
	printf 'lint: failed: %s\n' "${failures[@]}" >&2
	exit 1
fi
