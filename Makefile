# None of these targets loads anything into this machine's kernel.

# rustup's toolchain wins over an older one from the distribution.
export PATH := $(or $(CARGO_HOME),$(HOME)/.cargo)/bin:$(PATH)

.PHONY: build test test-debug test-kernels test-bochs isa test-isa test-outside test-package test-secure-boot soak fuzz demo bench deb lint setup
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

GUEST_TESTS := anycall attach bad_input daemon exactness faults guards kernels lockdown programs \
	safecall sharing wrappers

test-kernels: build
	@scripts/test-machines.sh "$(GUEST_TESTS)" "--kernel 6.1" "--kernel 6.12" "--kernel 6.12-trixie" \
		"--kernel latest"
	@scripts/test-machines.sh "kernels safecall" "--kernel latest --flavour generic"

# The first CPU has IBT and AVX-512, and the second IBT and LASS.
test-bochs: build
	@scripts/test-machines.sh "exactness guards" "--emulator bochs --kernel 6.12" \
		"--emulator bochs --kernel latest --cpu arrow_lake"

isa: setup
	@scripts/setup.sh scripts/packages-isa.txt
	@scripts/isa-qemu.sh

test-isa: isa
	@UNDERPASS_TEST_ISA=1 scripts/test.sh --test safecall isa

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
