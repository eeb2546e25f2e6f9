#!/bin/bash
# Builds the test's images from a base that Debian's packages make up, and saves them in one archive.
#
# usage: images.sh BASE.tar EMPTY_FOLDER ARCHIVE
set -euo pipefail
cd "$(dirname "$0")/../.."

# A store of its own, in plain folders, so that this machine's kernel needs nothing for it.
export CONTAINERS_STORAGE_CONF=$2/storage.conf BUILDAH_ISOLATION=chroot
printf '[storage]\ndriver = "vfs"\ngraphroot = "%s/store"\nrunroot = "%s/run"\n' "$2" "$2" >"$CONTAINERS_STORAGE_CONF"

root=$(buildah from scratch)
buildah add --quiet "$root" "$1" /
buildah config --env PATH=/usr/local/bin:/usr/sbin:/usr/bin --cmd 'sleep infinity' "$root"
buildah commit --quiet --rm "$root" pause:test

redis=$(buildah from pause:test)
buildah run "$redis" sh -c 'apt-get update -qq && apt-get install -y -qq redis-server && rm -r /var/lib/apt/lists/*'
buildah commit --quiet --rm "$redis" redis:test

BASE=localhost/pause:test kubernetes/image/build.sh underpass
version=$(sed -n 's/^appVersion: //p' kubernetes/chart/Chart.yaml)
# An archive of this kind is a folder of layers, so the three share their base.
for image in pause:test redis:test "underpass:$version"; do
	buildah push --quiet --disable-compression "$image" "oci:$2/layout:localhost/$image"
done
tar -cf "$3" -C "$2/layout" .
