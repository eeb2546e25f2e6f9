#!/bin/sh
# Installs the SDK, and builds the tests' programs and the examples against it as a user would.
#
# usage: build.sh UNDERPASS FOLDER
set -eu

underpass=$1 out=$2
tests=$(dirname "$(realpath "$0")")
top=$tests/../..
sdk=$out.sdk
examples=$sdk/share/doc/anycall/examples

mkdir -p "$out"
make -s -C "$top/sdk/anycall" install PREFIX="$sdk" BUILD="$sdk/build"
export PKG_CONFIG_PATH="$sdk/lib/pkgconfig"

compile() {
	name=$1
	shift
	# shellcheck disable=SC2046 # It prints several options.
	gcc -O1 -Wall -Wextra -Werror -pthread -I"$top/kernel/uapi" -o "$out/$name" "$@" \
		$(pkg-config --cflags --libs anycall) -Wl,-rpath,"$sdk/lib"
}

compile drive_calls "$tests/drive_calls.c" -lbpf
compile drive_signals "$tests/drive_signals.c"
compile drive_kfuncs "$tests/drive_kfuncs.c"
compile use_library "$tests/use_library.c"
compile tree "$tests/tree.c"
compile batch "$top/bench/batch.c" -O2
compile timed "$top/bench/timed.c"
compile sizes "$examples/sizes_main.c" "$examples/sizes.c"
compile cache_client "$tests/cache_client.c"
compile cache_server "$examples/memcached/main.c" "$examples/memcached/loop.c"

cd "$out"
for source in "$tests"/probe.c "$tests"/libc.c "$tests"/counter.c "$tests"/guarded.c \
	"$tests"/null_buffers.c "$tests"/rejected/*.c \
	"$tests"/text.c "$tests"/sockets.c "$tests"/addresses.c \
	"$examples"/resident.c "$examples"/larger.c "$examples"/memcached/loop.c \
	"$examples"/empty.c "$examples"/sizes.c "$top"/bench/getpids.c; do
	"$underpass" anycall build "$source" -- -Werror
done
sed -n 's/^\tX(\([A-Z_]*\)).*/\1/p' "$tests/kfuncs.h" | while read -r kind; do
	"$underpass" anycall build "$tests/kfuncs.c" -o "kfuncs-$kind.bpf.o" -- -Werror -DKIND="$kind"
done
for source in "$tests"/libc.c "$tests"/text.c "$tests"/sockets.c "$examples"/empty.c; do
	"$underpass" anycall build --native "$source" -- -Werror
done
cp "$tests/functions.sh" .
