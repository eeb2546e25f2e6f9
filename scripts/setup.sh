#!/bin/bash
# Installs whatever the build and the tests need and this machine lacks.
#
# usage: setup.sh [FURTHER LIST OF PACKAGES]...
set -euo pipefail
cd "$(dirname "$0")/.."
export PATH="${CARGO_HOME:-$HOME/.cargo}/bin:$PATH"

die() {
	echo "setup: $*" >&2
	exit 1
}

have() {
	command -v "$1" >/dev/null
}

as_root() {
	if ((EUID == 0)); then
		"$@"
	elif have sudo; then
		sudo "$@"
	else
		die "this needs root, and there is no sudo; run as root: $*"
	fi
}

missing_packages() {
	local package program
	while read -r package program; do
		[[ -z $package || $package == '#'* ]] && continue
		[[ -n $program ]] && have "$program" && continue
		[[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
			echo "$package"
	done < <(cat scripts/packages.txt "$@")
}

# The servers are wanted as programs for the guest, not as services on this machine.
install_packages() (
	echo "setup: installing $*" >&2
	as_root apt-get update -qq || exit
	policy=/usr/sbin/policy-rc.d
	if [[ ! -e $policy ]]; then
		trap 'as_root rm -f "$policy"' EXIT
		printf '#!/bin/sh\nexit 101\n' | as_root install -m 755 /dev/stdin "$policy"
	fi
	new_services=()
	for service in memcached nginx prometheus redis-server; do
		[[ -e /lib/systemd/system/$service.service ]] || new_services+=("$service")
	done
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq \
		-o DPkg::Lock::Timeout=300 --no-install-recommends "$@" || exit
	for service in "${new_services[@]}"; do
		if have systemctl && [[ -e /lib/systemd/system/$service.service ]]; then
			as_root systemctl --quiet disable "$service"
		fi
	done
)

rust_is_at_least() {
	local version
	read -r _ version _ < <(rustc --version 2>/dev/null) || return 1
	have cargo && dpkg --compare-versions "$version" ge "$1"
}

install_rust() {
	echo "setup: installing Rust $1" >&2
	if have rustup; then
		# An override for this folder leaves the user's default toolchain alone.
		rustup toolchain install "$1" --profile minimal --no-self-update && rustup override set "$1"
	else
		# Debian's plain rustc is too old. These follow the current release.
		install_packages rustc-web cargo-web rustfmt-web rust-web-clippy
	fi
}

have apt-get || die "this script needs apt; elsewhere, use a Debian container"

mapfile -t missing < <(missing_packages "$@")
if ((${#missing[@]})); then
	install_packages "${missing[@]}"
fi

# Sources are downloaded through apt, and container images come without package lists.
# shellcheck disable=SC2016 # apt expands the field.
if [[ -z $(apt-get indextargets --format '$(FILENAME)' 'Created-By: Packages') ]]; then
	as_root apt-get update -qq
fi

rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
if ! rust_is_at_least "$rust" && ! { install_rust "$rust" && rust_is_at_least "$rust"; }; then
	die "cannot install Rust $rust or later; install it with rustup and try again"
fi

if ! { cargo clippy --version && cargo fmt --version; } &>/dev/null; then
	rustup component add clippy rustfmt || die "install clippy and rustfmt for your Rust toolchain"
fi
