#!/bin/bash
# Builds a Debian disk image with systemd, both kernels and DKMS, and nothing of underpass.
# Prints the folder that holds disk.raw and the kernels. It is kept in the lab's cache.
set -euo pipefail

packages=(
	systemd systemd-sysv udev dbus kmod procps tiny-initramfs man-db
	linux-image-cloud-amd64 linux-headers-cloud-amd64
	linux-image-6.12-cloud-amd64 linux-headers-6.12-cloud-amd64
	dkms binutils libbpf1 lz4 openssl pahole xz-utils zstd
	clang gcc libbpf-dev libc6-dev pkgconf
	ccache python3 curl redis-server prometheus
)
cache=$(realpath -m "${UNDERPASS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/underpass}")
folder=$cache/package-image/$(sha256sum <"$0" | cut -c1-16)

# The same archives as this machine's.
# shellcheck disable=SC2016 # apt expands the fields.
sources() {
	apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) $(COMPONENT)' \
		'Created-By: Packages' 'Origin: Debian' | sort -u
}

if [[ ! -d $folder ]]; then
	echo "Building the disk image, which takes a few minutes the first time" >&2
	mkdir -p "${folder%/*}"
	staging=$(mktemp -d "$folder.XXXXXX")
	trap 'rm -rf "$staging"' EXIT
	mkdir "$staging/root" "$staging/image"
	sources >"$staging/sources.list"
	apt-config dump Acquire::http Acquire::https >"$staging/apt.conf"
	# shellcheck disable=SC2016 # The inner shells expand $1.
	mmdebstrap --quiet --variant=apt --include="${packages[*]}" --aptopt="$staging/apt.conf" \
		--dpkgopt='force-unsafe-io' \
		--customize-hook='chroot "$1" systemctl --quiet disable prometheus' \
		--customize-hook='chroot "$1" systemctl --quiet mask timers.target getty.target' \
		bookworm - "$staging/sources.list" |
		fakeroot sh -ec 'tar -xf - -C "$1/root"
			cp "$1"/root/boot/vmlinuz-* "$1/image"
			/sbin/mke2fs -q -t ext4 -d "$1/root" "$1/image/disk.raw" 4G >&2' sh "$staging"
	mv -T "$staging/image" "$folder"
fi
echo "$folder"
