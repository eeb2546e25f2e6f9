#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Prints a header that says which traits a kernel has. Its version says little, since
# distributions take changes from later ones.
#
# usage: traits.sh SOURCE_TREE <traits.list
set -eu

tree=$1
if [ ! -r "$tree/include/linux/sched.h" ]; then
	echo "underpass: $tree has no kernel headers; install those of this kernel" >&2
	exit 1
fi

# has HEADERS EXPRESSION
has() (
	IFS=,
	for header in $1; do
		# shellcheck disable=SC2086 # It may be a pattern.
		grep -Eqs -- "$2" "$tree"/include/$header "$tree"/arch/x86/include/$header && exit
	done
	exit 1
)

while read -r name headers expression; do
	case $name in '' | '#'*) continue ;; esac
	if has "$headers" "$expression"; then
		echo "#define UP_HAS_$name 1"
	fi
done
