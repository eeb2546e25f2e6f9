#!/bin/bash
# What an operator does under Secure Boot. The kernel's command line names the boot's stage.
#
# shellcheck disable=SC2317 # The checks are called by name.
set -uo pipefail
shopt -s inherit_errexit
exec >/dev/ttyS1 2>&1
stty -F /dev/ttyS1 -onlcr
printf '\nstarted\n'
cd /root || exit
# shellcheck source=tests/package/checks.sh
. ./checks.sh

key=/var/lib/dkms/mok.pub
BLOCKS=5000

# ends STATUS TEXT COMMAND...
ends() {
	local status=0
	"${@:3}" >output 2>&1 || status=$?
	cat output
	((status == $1))
	grep -qF -- "$2" output
}

# copy_under OPTION...: copies a file with two calls for each block, and leaves the messages in "errors".
copy_under() {
	head -c $((BLOCKS * 64)) /dev/urandom >original
	underpass run "$@" -- dd if=original bs=64 status=none >copy 2>errors || { cat errors && false; }
	cat errors
	cmp original copy
}

secure_boot_locks_the_kernel_down() {
	[[ $(mokutil --sb-state) == "SecureBoot enabled" ]]
	says "[integrity]" cat /sys/kernel/security/lockdown
	says "locked down from EFI Secure Boot" dmesg
}

the_signed_module_is_refused() {
	ends 0 "DKMS module signing key" modinfo -F signer underpass
	says "is not enrolled" mokutil --test-key $key
	ends 1 "Key was rejected by service" modprobe underpass
	[[ ! -e /sys/module/underpass ]]
}

the_daemon_says_so() {
	await systemctl -q is-active underpass
	says "module is not loaded" underpass status
	says "Key was rejected by service" journalctl -u underpass
}

doctor_names_the_cause_and_the_cure() {
	ends 1 "mokutil --import $key" underpass doctor
	grep -E '^PROBLEM +lockdown +the kernel loads only signed modules' output
}

a_command_runs_natively() {
	copy_under --eager
	grep "running natively: the underpass module is not loaded" errors
	ends 125 "module is not loaded" underpass run --require -- true
}

mokutil_asks_for_the_enrolment() {
	cat password password | mokutil --import $key
	says "DKMS module signing key" mokutil --list-new
}

an_unanswered_request_is_dropped() {
	fails says DKMS mokutil --list-new
}

the_module_is_loaded_at_boot() {
	says "is already enrolled" mokutil --test-key $key
	await systemctl -q is-active underpass
	ends 0 "DKMS module signing key" modinfo -F signer underpass
	# Out of tree, and without the E of a module whose signature was not verified.
	[[ $(</sys/module/underpass/taint) == O ]]
}

doctor_is_content() {
	ends 0 "Ready to accelerate" underpass doctor
	fails grep mokutil output
	grep "safe libraries are refused" output
}

calls_are_bypassed() {
	local bypassed
	copy_under --require --eager --summary
	bypassed=$(sed -n 's/^Bypassed \([0-9]*\) of .*/\1/p' errors)
	echo "figure: $(grep ^Bypassed errors)"
	((bypassed > BLOCKS * 2 * 9 / 10))
}

an_anycall_program_runs() {
	anycall-du --require -s /etc >ours
	du -s /etc | cmp - ours
}

a_safe_library_is_refused() {
	ends 125 "the kernel is locked down, and a library is unsigned kernel code" \
		underpass safecall load /usr/lib/underpass/kv.safe
}

# It cannot be undone, so it comes last.
doctor_knows_that_confidentiality_forbids_traces() {
	echo confidentiality >/sys/kernel/security/lockdown
	ends 125 "locked down for confidentiality" underpass run --require -- true
	ends 1 "locked down for confidentiality" underpass doctor
}

case $(</proc/cmdline) in
*stage=before*)
	run_checks secure_boot_locks_the_kernel_down the_signed_module_is_refused the_daemon_says_so \
		doctor_names_the_cause_and_the_cure a_command_runs_natively mokutil_asks_for_the_enrolment
	;;
*stage=unattended*)
	run_checks an_unanswered_request_is_dropped the_signed_module_is_refused mokutil_asks_for_the_enrolment
	;;
*stage=after*)
	run_checks secure_boot_locks_the_kernel_down the_module_is_loaded_at_boot doctor_is_content \
		calls_are_bypassed an_anycall_program_runs a_safe_library_is_refused \
		doctor_knows_that_confidentiality_forbids_traces
	;;
esac
