# None of these targets loads anything into this machine's kernel.

# rustup's toolchain wins over an older one from the distribution.
export PATH := $(or $(CARGO_HOME),$(HOME)/.cargo)/bin:$(PATH)

.PHONY: build test test-debug test-kernels test-bochs isa test-isa test-outside test-package test-secure-boot test-long image test-kubernetes soak fuzz demo bench deb lint setup
.NOTPARALLEL:

build: setup
	cargo build --release --workspace
	$(MAKE) -s -C sdk/safecall/kv BUILD=../../../target/release UNDERPASS=../../../target/release/underpass
	target/release/underpass vm --kernel 6.1 --prepare
	target/release/underpass vm --kernel 6.12 --prepare

test: setup
	@scripts/test.sh --lint

test-debug: setup
	@scripts/setup.sh scripts/packages-debug.txt
	@scripts/test-debug.sh

GUEST_TESTS := anycall attach bad_input daemon exactness faults find guards kernels lockdown memcached \
	programs safecall sharing wrappers

test-kernels: build
	@scripts/test-machines.sh $(foreach kernel,6.1 6.12 6.12-trixie latest,"$(GUEST_TESTS)" "--kernel $(kernel)") \
		"kernels safecall" "--kernel latest --flavour generic"

# The first CPU has IBT and AVX-512, and the second IBT and LASS.
test-bochs: build
	@scripts/test-machines.sh "exactness guards" "--emulator bochs --kernel 6.12" \
		"exactness guards" "--emulator bochs --kernel latest --cpu arrow_lake"

isa: setup
	@scripts/setup.sh scripts/packages-isa.txt
	@scripts/isa-qemu.sh

test-isa: isa
	@UNDERPASS_TEST_ISA=1 scripts/test.sh safecall -- isa

test-outside: build
	@scripts/setup.sh tests/outside/packages.txt
	@tests/outside/run.py

test-package: deb
	@scripts/setup.sh tests/package/packages.txt
	@tests/package/cargo-install.sh
	@tests/package/run.sh

test-secure-boot: deb
	@scripts/setup.sh tests/secure-boot/packages.txt
	@tests/secure-boot/run.sh

test-long: build
	@UNDERPASS_TEST_LONG=1 scripts/test.sh exactness live -- long_

image: build
	@scripts/setup.sh scripts/packages-image.txt
	cargo build --release --locked --manifest-path kubernetes/agent/Cargo.toml
	@kubernetes/image/build.sh underpass underpass-builder

test-kubernetes: build
	@scripts/setup.sh scripts/packages-image.txt tests/kubernetes/packages.txt
	cargo build --release --locked --manifest-path kubernetes/agent/Cargo.toml
	cargo test --release --locked --manifest-path kubernetes/agent/Cargo.toml
	@tests/kubernetes/run.sh

soak: build
	@scripts/setup.sh scripts/packages-debug.txt
	@tests/soak/run.sh

fuzz: setup
	@scripts/fuzz.sh

demo: build
	@scripts/demo.sh

bench: build
	@scripts/setup.sh scripts/packages-bench.txt
	target/release/underpass bench --json target/bench.json --html target/bench.html

deb: build
	@scripts/setup.sh scripts/packages-deb.txt
	@packaging/build.sh

lint: setup
	@scripts/lint.sh

setup:
	@scripts/setup.sh
