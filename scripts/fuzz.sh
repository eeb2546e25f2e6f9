#!/bin/bash
# The long runs of the translator's and the verifier's tests. docs/fuzzing.md describes them.
set -euo pipefail
cd "$(dirname "$0")/.."

export UNDERPASS_CASES=${UNDERPASS_CASES:-10000000}
export UNDERPASS_INPUTS=${UNDERPASS_INPUTS:-100000000}

scripts/mutants.sh
cargo test --release -p underpass-verifier --test rules -- --ignored --nocapture
cargo test --profile checked -p underpass-verifier --test fuzz -- --nocapture
cargo test --profile checked -p underpass-harness --test differential -- --nocapture
