#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Describes an object's functions in BTF that continues the kernel's own.
# If it cannot, it says why and leaves the output empty: only anycall needs BTF.
#
# usage: btf.sh HEADERS OBJECT OUTPUT
set -eu

headers=$(realpath "$1") object=$2 output=$3
base=${output%/*}/.kernel.btf
release=$(sed -n 's/.*UTS_RELEASE "\(.*\)"/\1/p' "$headers/include/generated/utsrelease.h")

give_up() {
	echo "underpass: anycall will be unavailable: $*" >&2
	: >"$output"
	exit 0
}

# number FILE OFFSET BYTES
number() {
	od -An -j "$2" -N "$3" -t "u$3" "$1" | tr -d ' '
}

# The boot protocol's header tells where the compressed kernel lies. Its size follows it.
unpack() {
	start=$((($(number "$1" 497 1) + 1) * 512 + $(number "$1" 584 4)))
	length=$(($(number "$1" 588 4) - 4))
	case $(od -An -j "$start" -N 2 -t x1 "$1" | tr -d ' ') in
	0221) tool=lz4 ;;
	28b5) tool=zstd ;;
	fd37) tool=xz ;;
	1f8b) tool=gzip length=$((length + 4)) ;;
	*) return 1 ;;
	esac
	tail -c "+$((start + 1))" "$1" | head -c "$length" | "$tool" -dc
}

from_image() {
	[ -r "$1" ] || return
	unpack "$1" >"$base.elf" &&
		objcopy -I elf64-x86-64 -O binary --only-section=.BTF "$base.elf" "$base"
	status=$?
	rm -f "$base.elf"
	[ "$status" = 0 ] && [ -s "$base" ]
}

from_running_kernel() {
	[ "$(uname -r)" = "$release" ] && cat /sys/kernel/btf/vmlinux >"$base"
}

command -v pahole >/dev/null || give_up "pahole is not installed"
# The first is for packages that were unpacked somewhere other than /.
from_image "$headers/../../../boot/vmlinuz-$release" ||
	from_image "/boot/vmlinuz-$release" ||
	from_running_kernel ||
	give_up "cannot read the BTF of /boot/vmlinuz-$release; that takes binutils, and lz4, xz or zstd"
# pahole does not truncate its output, and the kernel refuses BTF with bytes after its end.
rm -f "$output"
pahole --btf_encode_detached="$output" --btf_base="$base" --skip_encoding_btf_vars "$object" ||
	give_up "pahole failed"
