# None of these targets loads anything into this machine's kernel.

# rustup's toolchain wins over an older one from the distribution.
export PATH := $(or $(CARGO_HOME),$(HOME)/.cargo)/bin:$(PATH)

.PHONY: build test demo lint setup
.NOTPARALLEL:

build: setup
	cargo build --release --workspace
	target/release/underpass vm --kernel 6.1 --prepare
	target/release/underpass vm --kernel 6.12 --prepare

test: setup
	@scripts/test.sh --lint

demo: build
	@scripts/demo.sh

lint: setup
	@scripts/lint.sh

setup:
	@scripts/setup.sh
