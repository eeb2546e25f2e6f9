#!/bin/bash
# Builds container images with buildah, from what `make image` has compiled.
#
# usage: build.sh [underpass|underpass-builder]...
#
# $BASE names the image to start from. Its C library must be no older than this machine's.
set -euo pipefail
cd "$(dirname "$0")/../.."

version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
context=$(mktemp -d)
trap 'rm -rf "$context"' EXIT
install -Dt "$context/bin" target/release/underpass kubernetes/agent/target/release/underpass-kubernetes \
	kubernetes/image/{build,load}-module
git ls-files -z kernel | xargs -0 cp --parents -t "$context"

for name in "${@:-underpass}"; do
	buildah build --quiet --file kubernetes/image/Containerfile --target "$name" --tag "$name:$version" \
		--build-arg "BASE=${BASE:-debian:stable-slim}" "$context"
done
