#!/bin/bash
# Makes the parts of the test that hold nothing of underpass, and prints their folder in the cache:
# Kubernetes in tools/, the node's disk in node/, and the root of the base image as base.tar.
set -euo pipefail
cd "$(dirname "$0")"

cache=$(realpath -m "${UNDERPASS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/underpass}")
folder=$cache/kubernetes/$(cat parts.sh ../package/disk.sh | sha256sum | cut -c1-16)
mkdir -p "$folder"

make_tools() {
	if ! command -v micromamba >/dev/null; then
		echo "This test takes Kubernetes from conda-forge, so it needs micromamba on the PATH." >&2
		return 1
	fi
	micromamba create --yes --quiet --prefix "$folder/tools" --channel conda-forge etcd kubernetes-helm \
		kubernetes-{client,node,server}=1.34 >&2
}

make_base() {
	local sources
	# shellcheck disable=SC2016 # apt expands the fields.
	sources=$(apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) $(COMPONENT)' \
		'Created-By: Packages' 'Origin: Debian' | sort -u)
	apt-config dump Acquire::http Acquire::https >"$folder/apt.conf"
	mmdebstrap --quiet --variant=apt --format=tar --aptopt="$folder/apt.conf" \
		--dpkgopt='path-exclude=/usr/share/'{doc,locale,man}'/*' \
		"$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" "$folder/base.part" "$sources"
	mv "$folder/base.part" "$folder/base.tar"
}

packages=(
	systemd systemd-sysv udev dbus kmod iproute2 tiny-initramfs linux-image-6.12-cloud-amd64
	containerd containernetworking-plugins runc podman libbpf1
)
[[ -x $folder/tools/bin/kubelet ]] || make_tools
[[ -e $folder/base.tar ]] || make_base
# shellcheck disable=SC2016 # The inner shell expands $1.
[[ -d $folder/node ]] || ../package/disk.sh "$folder/node" --include="${packages[*]}" \
	--customize-hook='chroot "$1" systemctl --quiet mask containerd podman podman-restart podman-auto-update' >&2
echo "$folder"
