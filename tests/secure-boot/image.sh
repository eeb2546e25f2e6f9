#!/bin/bash
# Builds a Debian disk image with the signed boot loaders and kernel, and installs target/deb/ in it,
# so that DKMS compiles and signs without emulation. Prints its folder, which is kept until they change.
set -euo pipefail
cd "$(dirname "$0")/../.."

packages=(
	systemd systemd-sysv kmod tiny-initramfs mokutil shim-signed grub-efi-amd64-signed
	linux-image-6.12-cloud-amd64 linux-headers-6.12-cloud-amd64
	dkms binutils libbpf1 libmemcached11 lz4 openssl pahole xz-utils zstd
)
debs=(target/deb/underpass{,-dkms}_*.deb)
images=$PWD/target/secure-boot/images
folder=$images/$(cat tests/secure-boot/image.sh tests/package/disk.sh "${debs[@]}" | sha256sum | cut -c1-16)

if [[ ! -d $folder ]]; then
	rm -rf "$images"
	# shellcheck disable=SC2016 # The inner shell expands $1.
	tests/package/disk.sh "$folder" --include="${packages[*]}" \
		--customize-hook="copy-in ${debs[*]} /root" \
		--customize-hook='chroot "$1" sh -c "dpkg -i /root/*.deb" >&2'
fi
echo "$folder"
