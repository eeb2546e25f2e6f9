#!/bin/bash
# Makes FOLDER, with a Debian 12 disk image for systemd to boot, disk.raw, and copies of its kernels.
#
# usage: disk.sh FOLDER [OPTION OF MMDEBSTRAP]...
set -euo pipefail
folder=$1
shift

# The same archives as this machine's.
# shellcheck disable=SC2016 # apt expands the fields.
sources() {
	apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) $(COMPONENT)' \
		'Created-By: Packages' 'Origin: Debian' | sort -u
}

# Maintainer scripts run on this machine's kernel, so they must be unable to load or unload a module.
confined=()
if ((EUID == 0)); then
	confined=(setpriv --bounding-set=-sys_module --inh-caps=-sys_module)
fi

echo "Building the disk image, which takes a few minutes" >&2
mkdir -p "${folder%/*}"
staging=$(mktemp -d "$folder.XXXXXX")
trap 'rm -rf "$staging"' EXIT
mkdir "$staging/root" "$staging/image"
sources >"$staging/sources.list"
apt-config dump Acquire::http Acquire::https >"$staging/apt.conf"
# shellcheck disable=SC2016 # The inner shells expand $1.
"${confined[@]}" mmdebstrap --quiet --variant=apt --aptopt="$staging/apt.conf" \
	--dpkgopt='force-unsafe-io' "$@" \
	--customize-hook='chroot "$1" systemctl --quiet mask timers.target getty.target' \
	bookworm - "$staging/sources.list" |
	fakeroot sh -ec 'tar -xf - -C "$1/root"
		cp "$1"/root/boot/vmlinuz-* "$1/image"
		/sbin/mke2fs -q -t ext4 -d "$1/root" "$1/image/disk.raw" 4G >&2' sh "$staging"
mv -T "$staging/image" "$folder"
