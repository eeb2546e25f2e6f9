#!/bin/bash
# Builds a Debian disk image with systemd, both kernels and DKMS, and nothing of underpass.
# Prints the folder that holds disk.raw and the kernels. It is kept in the lab's cache.
set -euo pipefail

packages=(
	systemd systemd-sysv udev dbus kmod procps tiny-initramfs man-db
	linux-image-cloud-amd64 linux-headers-cloud-amd64
	linux-image-6.12-cloud-amd64 linux-headers-6.12-cloud-amd64
	dkms binutils libbpf1 libmemcached11 lz4 openssl pahole xz-utils zstd
	clang gcc libbpf-dev libc6-dev pkgconf
	ccache python3 curl redis-server prometheus
)
cache=$(realpath -m "${UNDERPASS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/underpass}")
disk=$(dirname "$0")/disk.sh
folder=$cache/package-image/$(cat "$0" "$disk" | sha256sum | cut -c1-16)

# shellcheck disable=SC2016 # The inner shell expands $1.
[[ -d $folder ]] || "$disk" "$folder" --include="${packages[*]}" \
	--customize-hook='chroot "$1" systemctl --quiet disable prometheus'
echo "$folder"
