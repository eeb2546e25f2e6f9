#!/bin/sh
# Unloads the module, and fails if kmemleak then finds memory that nothing points to.
set -eu

kmemleak=/sys/kernel/debug/kmemleak

# Unloading also exposes what the module forgot on its own lists, but takes its symbols away.
module=$(grep '^underpass ' /proc/modules) || :
tries=100
while [ -d /sys/module/underpass ] && ! rmmod underpass 2>/dev/null; do
	tries=$((tries - 1))
	if [ "$tries" -eq 0 ]; then
		echo "the module is still in use: $(cat /proc/modules)"
		exit 1
	fi
	sleep 0.1
done

# kmemleak reports only what is five seconds old, and unchanged since an earlier scan.
echo scan >"$kmemleak"
sleep 5
echo scan >"$kmemleak"
if grep . "$kmemleak"; then
	echo "kmemleak found leaks; the module was: $module"
	exit 1
fi
