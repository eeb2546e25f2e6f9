//! An accelerated program cannot tell. Each program in tests/exactness/ runs natively and
//! accelerated, and must print the same. The report must then show that the comparison meant
//! something: the code ran translated, or was kept native for the expected reason.

mod common;

use std::process::ExitCode;

use common::{Case, Guest, Outcome, Program, Report};

const PREEMPTED: Guest = Guest::NEW_SMP.with_pti().with_preemption();
const GUESTS: &[Guest] = &[PREEMPTED, Guest::OLD, Guest::NEW];
const TWO_CPUS: &[Guest] = &[PREEMPTED];
const BOTH_SMP: &[Guest] = &[PREEMPTED, Guest::OLD_SMP];
const INTEL: &[Guest] = &[PREEMPTED, Guest::OLD];

const STEPS_INTO_A_CALL: &str =
    "Bochs traps in the kernel after a step over `syscall`, with or without the module";

/// `ROUNDS` in tests/common/harness.h.
const ROUNDS: u64 = 500;

/// The least that `runs` hot runs of one call a round have bypassed, once warm-up is allowed for.
const fn hot(runs: u64) -> u64 {
    runs * ROUNDS * 9 / 10
}

fn program(name: &str) -> Program {
    Program::new(&format!("exactness/{name}.c"))
}

fn case(name: &str, evidence: fn(&Report) -> &Report) -> Case {
    Case::new(name, GUESTS, format!("compare {name}"), move |outcome| {
        evidence(&outcome.same_as_native());
    })
    .program(program(name))
}

/// A program of probes, each of whose faults must first have happened in a trace.
fn fault_case(name: &str) -> Case {
    Case::new(name, GUESTS, format!("compare {name}"), |outcome| {
        let report = outcome.same_as_native();
        report
            .translated_probes_but(&[])
            .exited("fault", outcome.probe_faults());
    })
    .program(program(name))
}

fn signals() -> Vec<Case> {
    vec![
        case("signal_in_loop", |r| {
            r.bypassed_percent(80).exited("signal", 5)
        }),
        case("signal_in_computation", |r| r.bypassed_at_least(hot(5))),
        case("signal_from_call", |r| {
            r.bypassed_at_least(hot(1)).exited("signal", 20)
        }),
        case("restart", |r| {
            r.bypassed_call("read", hot(1)).exited("signal", 9)
        }),
        case("temporary_mask", |r| {
            r.bypassed_at_least(hot(2)).exited("signal", 200)
        }),
        case("sleep_restart", |r| {
            r.bypassed_call("nanosleep", hot(1)).exited("signal", 2)
        }),
        case("task_work", |r| r.bypassed_percent(90)),
    ]
}

/// Runs the program natively, eagerly and under the default policy. `check` gets the native
/// output, then each other run's output and report.
///
/// The model is told that a transition is dear, so that it keeps loops that mostly compute.
fn event_case(source: &str, check: fn(&str, &str, &Report)) -> Case {
    let (name, _) = source.split_once('.').unwrap();
    let script = format!("compare {name}; accelerate model --transition-ns 1000000 -- {name}");
    Case::new(&format!("event_{name}"), BOTH_SMP, script, move |outcome| {
        for run in ["accelerated", "model"] {
            let report = outcome.report(run);
            check(outcome.stdout("native"), outcome.stdout(run), &report);
        }
    })
    .program(Program::new(&format!("exactness/{source}")))
}

fn numbers(output: &str) -> Vec<u64> {
    output.lines().map(|line| line.parse().unwrap()).collect()
}

/// What comes for a thread while it is in a trace.
fn events() -> Vec<Case> {
    vec![
        event_case("signal_placement.c", |native, output, report| {
            let (native, percents) = (numbers(native), numbers(output));
            assert!(native.len() == 2 && percents.len() == 2);
            for (native, percent) in native.into_iter().zip(percents) {
                assert!(
                    native > 0 && 2 * percent >= native,
                    "{percent}% against {native}%"
                );
            }
            // More than either of the two loops has signals.
            report.bypassed_percent(50).exited("signal", 220);
        }),
        event_case("go_raw_call_preempted.go", |native, output, report| {
            let (native_ms, ms) = (numbers(native)[0], numbers(output)[0]);
            assert!(ms < 500.max(4 * native_ms), "{ms} ms against {native_ms}");
            report.bypassed_percent(50).exited("signal", 5);
        }),
        event_case("ring_work_before_wait.c", |native, output, report| {
            assert_eq!(native, output);
            report.bypassed_percent(50);
        }),
        event_case("profilers.c", |_, output, report| {
            let shares = numbers(output);
            assert!(
                shares.len() == 2 && shares.iter().all(|it| it.abs_diff(75) <= 10),
                "{shares:?}"
            );
            report.bypassed_percent(50);
        }),
        event_case("user_clock_timer.c", |native, output, report| {
            // On the debug kernel the call outweighs the loop, also natively.
            let (native, percent) = (numbers(native)[0], numbers(output)[0]);
            let least = if Guest::boots_debian() || native >= 50 {
                33
            } else {
                native / 2
            };
            assert!(
                percent.min(native) >= least.max(1),
                "{percent}% against {native}%"
            );
            report.bypassed_percent(50).exited("signal", 50);
        }),
    ]
}

fn faults() -> Vec<Case> {
    vec![
        fault_case("fault_accesses"),
        fault_case("fault_flags"),
        fault_case("fault_arithmetic"),
        fault_case("tagged_pointers"),
        fault_case("string_fault"),
        fault_case("protection_keys")
            .not_in_bochs("Bochs lets ring 0 use a page that its key denies"),
        case("fault_odd_accesses", |r| {
            r.translated_probes_but(common::UNTRANSLATED_ACCESSES)
        }),
        case("privileged", |r| {
            r.bypassed_at_least(hot(1))
                .stopped_by("hlt")
                .stopped_by("rdmsr")
        }),
        case("fault_retry", |r| {
            r.bypassed_at_least(400).exited("fault", 48)
        }),
        case("stack_overflow", |r| {
            r.bypassed_at_least(hot(1)).exited("fault", 1)
        }),
        case("demand_paging", |r| {
            r.bypassed_at_least(hot(6)).exited("fault", hot(3))
        }),
        case("copy_on_write", |r| r.exited("fault", hot(2))),
        case("userfault", |r| {
            r.bypassed_at_least(400).exited("fault", 48)
        }),
        case("high_mapping", |r| {
            let tried = r.bypassed + r.exits["fault"];
            r.assert(
                tried >= hot(1),
                "each round in a trace, even if out of its reach",
            )
        }),
    ]
}

/// The module mends the x87 instruction pointer through fxsave, and refuses x87 code on the real
/// CPUs where that does not work.
fn x87_address_is_out_of_reach(outcome: &Outcome) -> Option<&'static str> {
    let lacking = outcome.stdout("native").contains("fxsave lacks");
    let refused = outcome.file("accelerated.json").contains("cannot run x87");
    (lacking && !refused).then_some("QEMU can neither save nor restore the x87 instruction pointer")
}

fn registers() -> Vec<Case> {
    vec![
        case("state_after_call", |r| r.translated_probes_but(&[])),
        case("call_numbers", |r| r.bypassed_at_least(hot(1))),
        case("rare_forms", |r| {
            let excused = [
                "counted_loop",
                "empty_string",
                "pop_stack_pointer",
                "short_address",
                "short_stack",
            ];
            r.translated_probes_but(&excused)
        }),
        case("red_zone", |r| r.bypassed_at_least(hot(1))),
        case("fs_base", |r| {
            r.bypassed_at_least(hot(4)).stopped_by("wrfsbase")
        }),
        case("gs_base", |r| r.bypassed_at_least(hot(4)).stopped_by("gs")),
        case("trap_flag", |r| {
            r.bypassed_at_least(hot(2)).declined("flags", 29)
        })
        .not_in_bochs(STEPS_INTO_A_CALL),
        case("direction_flag", |r| {
            r.bypassed_at_least(hot(1)).declined("flags", hot(1))
        }),
        case("alignment_flag", |r| {
            r.bypassed_at_least(hot(2)).declined("flags", hot(1))
        }),
        case("pushed_flags", |r| r.stopped_by("pushf")),
        case("vector_state", |r| r.bypassed_at_least(hot(6))),
        case("vector_frame", |r| {
            r.bypassed_at_least(hot(2)).exited("fault", 24)
        }),
        case("x87_state", |r| r.bypassed_at_least(hot(2))).on(INTEL),
        case("x87_address", |r| r.bypassed_at_least(hot(2))).skip_for(x87_address_is_out_of_reach),
        case("float_exception", |r| r.translated_probes_but(&[])).on(INTEL),
    ]
}

fn control_flow() -> Vec<Case> {
    vec![
        case("long_jump", |r| r.bypassed_percent(80)),
        case("coroutines", |r| r.stopped_by("fldenv")),
        case("stack_switch", |r| r.bypassed_percent(90)),
        case("return_address", |r| r.bypassed_at_least(hot(1))),
        case("many_targets", |r| {
            r.bypassed_percent(50).exited("unknown_target", 50)
        }),
        case("vdso_clock", |r| r.bypassed_percent(90)),
        case("atomics", |r| r.bypassed_percent(50)).on(TWO_CPUS),
    ]
}

/// It makes this many patches of each kind.
fn patch_storm(name: &str, patches: u64) -> Case {
    let script = format!("compare code_patch_storm {patches}");
    Case::new(name, TWO_CPUS, script, move |outcome| {
        // Of each kind, half leave the translated code as it was.
        let report = outcome.same_as_native();
        report
            .bypassed_at_least(patches)
            .exited("unsupported", patches);
    })
    .program(program("code_patch_storm"))
    .not_in_bochs("its threads wait for each other, and Bochs runs its CPUs in turn")
}

fn changing_code() -> Vec<Case> {
    let plugin = |name, constant| program("plugin").variant(name, &["-shared", "-fPIC", constant]);
    let script = r#"compare library_swap "$(which plugin-1)" "$(which plugin-2)""#;
    vec![
        Case::new("library_swap", GUESTS, script, |outcome| {
            outcome
                .same_as_native()
                .bypassed_at_least(hot(4))
                .invalidated();
        })
        .program(program("library_swap"))
        .program(plugin("plugin-1", "-DCONSTANT=1"))
        .program(plugin("plugin-2", "-DCONSTANT=2")),
        case("mapping_end", |r| r.bypassed_at_least(hot(1))),
        case("code_anonymous", |r| {
            r.bypassed_at_least(hot(3)).invalidated()
        }),
        case("code_writable", |r| {
            r.bypassed_at_least(hot(2)).exited("unsupported", 2)
        }),
        case("code_memfd", |r| {
            r.bypassed_at_least(hot(2)).exited("unsupported", 2)
        }),
        case("code_patched", |r| {
            r.bypassed_at_least(hot(4)).invalidated()
        }),
        case("code_proc_mem", |r| {
            r.bypassed_at_least(hot(3)).invalidated()
        }),
        case("code_protection", |r| {
            r.bypassed_at_least(hot(8))
                .assert(r.invalidations == 3, "one invalidation for each change")
        }),
        patch_storm("code_patch_storm", 20_000),
        patch_storm("long_patch_storm", 1_000_000)
            .on(&[Guest::NEW_SMP])
            .long(),
        case("code_file_write", |r| {
            r.bypassed_at_least(hot(1)).invalidated()
        }),
        case("code_write_in_chain", |r| {
            r.bypassed_at_least(hot(3)).invalidated()
        }),
        case("code_shared_alias", |r| {
            r.bypassed_at_least(hot(3)).invalidated()
        }),
        case("code_mapped_twice", |r| r.bypassed_at_least(hot(2))),
        case("code_unlinked", |r| {
            r.bypassed_at_least(hot(1)).invalidated()
        }),
        case("code_replaced", |r| {
            r.bypassed_at_least(hot(3)).invalidated()
        }),
        case("code_removed", |r| {
            r.bypassed_at_least(hot(3)).invalidated()
        }),
        case("code_after_fork", |r| r.bypassed_at_least(hot(4))),
        case("changed_constant", |r| r.bypassed_at_least(hot(3))),
    ]
}

fn kernel_services() -> Vec<Case> {
    vec![
        case("seccomp_errno", |r| r.bypassed_at_least(hot(2))),
        case("seccomp_trap", |r| r.bypassed_at_least(hot(2))),
        // Strict mode also takes rdtsc away.
        case("seccomp_kill", |r| {
            r.bypassed_at_least(hot(2)).declined("tsc", hot(1))
        }),
        case("seccomp_address", |r| r.bypassed_at_least(hot(2))),
        case("seccomp_sync", |r| r.bypassed_at_least(hot(2))),
        case("seccomp_tracer", |r| r.bypassed_at_least(hot(1))),
        case("seccomp_notify", |r| r.bypassed_at_least(hot(1))),
        case("audit_records", |r| r.bypassed_call("getpriority", 180)),
        case("rseq_abort", |r| r.bypassed_percent(50)),
        case("rseq_fault", |r| {
            r.bypassed_at_least(hot(1)).exited("fault", 24)
        }),
        case("rseq_cpu", |r| r.bypassed_at_least(hot(1))).on(TWO_CPUS),
        case("rseq_fence", |r| r.bypassed_at_least(hot(2))).on(BOTH_SMP),
        case("tsc_disabled", |r| {
            r.bypassed_at_least(hot(2)).declined("tsc", 49)
        }),
        case("virtual_timer", |r| {
            r.bypassed_at_least(hot(2))
                .assert(r.declined["virtual_timer"] == 0, "no call declined")
        }),
        case("user_event_sampler", |r| {
            r.bypassed_at_least(hot(2))
                .declined("virtual_timer", hot(1))
        }),
        case("own_dispatch", |r| {
            r.bypassed_at_least(hot(1)).declined("own_dispatch", 1)
        }),
        case("int80", |r| {
            r.bypassed_at_least(hot(1)).declined("compat", hot(2))
        }),
    ]
}

/// The kernel's own tracer records dd's reads and writes, less the address of its buffer.
fn traced_dd() -> Case {
    let script = r#"
        tracing=/sys/kernel/tracing
        events() {
            echo 0 >$tracing/tracing_on
            grep -F ' dd-' $tracing/trace | grep -o 'sys_e[a-z]*: NR [01] .*' |
                sed -E 's/\(([^,]*), [^,]*, ([^,]*),.*/\1 \2/' >"$RESULTS/$1.events"
            echo >$tracing/trace
            echo 1 >$tracing/tracing_on
        }
        echo 4096 >$tracing/buffer_size_kb
        echo 1 >$tracing/events/raw_syscalls/enable
        record native dd if=/dev/zero of=/dev/null bs=3 count=2500
        events native
        accelerate accelerated --eager -- dd if=/dev/zero of=/dev/null bs=3 count=2500
        echo 0 >$tracing/events/raw_syscalls/enable
        events accelerated"#;
    Case::new("traced_dd", GUESTS, script, |outcome| {
        let events = ["native", "accelerated"].map(|run| outcome.file(&format!("{run}.events")));
        assert_eq!(events[0].matches("sys_exit: NR 1 = 3\n").count(), 2500);
        assert_eq!(events[0], events[1]);
        outcome.report("accelerated").bypassed_percent(95);
    })
}

fn observers() -> Vec<Case> {
    vec![
        case("ptrace_step", |r| {
            r.bypassed_at_least(hot(1)).declined("traced", 1)
        })
        .not_in_bochs(STEPS_INTO_A_CALL),
        case("ptrace_breakpoint", |r| {
            r.bypassed_at_least(hot(1)).invalidated()
        }),
        case("ptrace_calls", |r| {
            r.bypassed_at_least(hot(1)).declined("traced", 1)
        }),
        case("hardware_breakpoint", |r| {
            r.bypassed_at_least(hot(2)).declined("breakpoint", hot(1))
        }),
        case("breakpoint_in_chain", |r| {
            r.bypassed_at_least(hot(1)).stopped_by("ioctl")
        }),
        case("tracepoints", |r| {
            r.bypassed_at_least(hot(16))
                .assert(r.declined["syscall_tracing"] == 0, "no call declined")
        }),
        traced_dd(),
        case("uprobe", |r| r.bypassed_at_least(hot(1)).invalidated()).skip_for(|outcome| {
            (outcome.run("native").stdout == "no uprobes\n").then_some("the kernel has no uprobes")
        }),
    ]
}

fn main() -> ExitCode {
    let groups = [
        signals(),
        events(),
        faults(),
        registers(),
        control_flow(),
        changing_code(),
        kernel_services(),
        observers(),
    ];
    common::run_cases(groups.into_iter().flatten())
}
