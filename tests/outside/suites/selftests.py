"""The kernel's selftests for the parts of the system-call path that the module takes over."""

import re
import subprocess
from pathlib import Path

from suite import Case, Suite, Verdict, Verdicts, debian_source

KSFT_SKIP = 4

X86 = """
    check_initial_reg_state corrupt_xstate_header fsgsbase fsgsbase_restore ioperm iopl ldt_gdt
    mov_ss_trap nx_stack ptrace_syscall sigaltstack sigreturn sigtrap_loop single_step_syscall
    syscall_arg_fault syscall_nt sysret_rip sysret_ss_attrs test_mremap_vdso test_vsyscall
""".split()

RSEQ_STRUCTURES = {"spinlock": "s", "list": "l", "buffer": "b", "memcpy": "m", "increment": "i"}

# Each makes system calls just before the critical sections, where a trace can reach them.
RSEQ_DISTURBANCES = {"yield": "-9 -1 -m 1 -y", "signal": "-9 -1 -m 2 -k"}

PROGRAMS = {
    "x86": [f"{name}_64" for name in X86],
    "rseq": ["basic_test", "param_test"],
    "seccomp": ["seccomp_bpf"],
    "syscall_user_dispatch": ["sud_test"],
}


def parse_tap(output: str) -> Verdicts:
    verdicts = {}
    for failed, name, rest in re.findall(r"^(not )?ok \d+ (\S+)(.*)$", output, re.MULTILINE):
        if failed:
            verdicts[name] = Verdict.FAILED
        else:
            verdicts[name] = Verdict.SKIPPED if "# SKIP" in rest else Verdict.PASSED
    return verdicts


def build() -> Path:
    source = debian_source("linux")
    built = source.parents[1] / "selftests"
    for folder, programs in PROGRAMS.items():
        output = built / folder
        output.mkdir(parents=True, exist_ok=True)
        # An empty KHDR_INCLUDES selects the system's headers, which saves installing the tree's.
        make = ["make", "-s", "-C", f"{source}/tools/testing/selftests/{folder}", "KHDR_INCLUDES="]
        # Two 64-bit programs are offered only beside 32-bit ones, which are not built here.
        make.append("CAN_BUILD_I386=1")
        targets = [str(output / program) for program in programs]
        subprocess.run([*make, f"OUTPUT={output}", *targets], check=True)
    return built


def prepare() -> Suite:
    built = build()
    # The rseq programs look for their library in the current folder.
    rseq = f"cd '{built}/rseq' && ."
    cases = [
        Case(f"x86/{name}", f"'{built}/x86/{name}_64'", skip_status=KSFT_SKIP) for name in X86
    ]
    cases += [
        Case("seccomp", f"'{built}/seccomp/seccomp_bpf'", parse_tap),
        Case("dispatch", f"'{built}/syscall_user_dispatch/sud_test'", parse_tap),
        Case("rseq/basic", f"{rseq}/basic_test"),
    ]
    cases += [
        Case(f"rseq/{structure}-{disturbance}", f"{rseq}/param_test -T {letter} -t 4 -r 500 {how}")
        for structure, letter in RSEQ_STRUCTURES.items()
        for disturbance, how in RSEQ_DISTURBANCES.items()
    ]
    # QEMU 7.2 makes the kernel oops on a far return in ring 3 under SMAP, module or no module.
    return Suite(cases, files=[built], cpus=2, vm_options=["--cpu=max,smap=off"])
