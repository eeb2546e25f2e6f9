//! `underpass vm`: runs a command in a guest.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgAction, value_parser};
use underpass_lab::{Emulator, Flavour, Kernel, Machine, Series, Status};

use crate::exit::Exit;

#[derive(clap::Args)]
pub struct Args {
    /// Debian kernel to boot
    #[arg(long, value_name = "6.1|6.12|6.12-trixie|latest", default_value_t)]
    kernel: Series,

    /// Boot the kernel that was built in this tree instead
    #[arg(long, value_name = "DIR", conflicts_with = "kernel")]
    kernel_dir: Option<PathBuf>,

    /// Which of Debian's configurations of that kernel
    #[arg(
        long,
        value_name = "cloud|generic",
        default_value_t,
        conflicts_with = "kernel_dir"
    )]
    flavour: Flavour,

    /// Bochs is slow, but has IBT, AVX-512 and SIMD exceptions
    #[arg(long, value_name = "qemu|bochs", default_value = "qemu", hide_possible_values = true,
        value_parser = PossibleValuesParser::new(["qemu", "bochs"])
            .map(|name| if name == "qemu" { Emulator::Qemu } else { Emulator::Bochs }))]
    emulator: Emulator,

    /// Page-table isolation
    #[arg(long, value_name = "on|off", default_value = "on", hide_possible_values = true,
        action = ArgAction::Set,
        value_parser = PossibleValuesParser::new(["on", "off"]).map(|value| value == "on"))]
    pti: bool,

    /// Number of CPUs
    #[arg(long, value_name = "N", default_value_t = 1)]
    cpus: u32,

    /// The emulator's CPU model; max,la57=off gives 4-level paging, and Bochs's arrow_lake LASS
    #[arg(long, value_name = "MODEL", default_value = Machine::DEFAULT_CPU)]
    cpu: String,

    /// Memory [default: 1024 more than the files need]
    #[arg(long, value_name = "MiB")]
    memory: Option<u64>,

    /// Stop the guest after this long, boot included
    #[arg(long, value_name = "SECONDS", default_value_t = Machine::DEFAULT_TIMEOUT.as_secs(),
        value_parser = value_parser!(u64).range(1..))]
    timeout: u64,

    /// Copy a file, folder or program, with its libraries, to the same path in the guest
    #[arg(long, value_name = "PATH|PROGRAM")]
    with: Vec<PathBuf>,

    /// Add an empty NVMe disk of this size, as /dev/nvme0n1
    #[arg(long, value_name = "MiB", value_parser = value_parser!(u32).range(1..))]
    nvme: Option<u32>,

    /// Make the run repeatable; the guest's clock advances 1 ns per instruction
    #[arg(long)]
    icount: bool,

    /// Use the QEMU that has JMPS and RETS, which `make isa` builds
    #[arg(long)]
    isa: bool,

    /// Leave /lib/modules/underpass.ko unloaded
    #[arg(long)]
    no_module: bool,

    /// Add to the kernel's command line
    #[arg(long, value_name = "TEXT")]
    append: Vec<String>,

    /// Save the kernel log
    #[arg(long, value_name = "FILE")]
    console: Option<PathBuf>,

    /// Fetch the kernel, build the module and print its path; boot nothing
    #[arg(long, conflicts_with = "command")]
    prepare: bool,

    /// What to run, as root
    #[arg(required_unless_present = "prepare", trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(args: Args, executable: PathBuf) -> Exit {
    let machine = Machine {
        executable,
        kernel: args
            .kernel_dir
            .map_or(Kernel::Debian(args.kernel), Kernel::Tree),
        flavour: args.flavour,
        emulator: args.emulator,
        pti: args.pti,
        cpus: args.cpus,
        cpu: args.cpu,
        memory_mib: args.memory,
        timeout: Duration::from_secs(args.timeout),
        with: args.with,
        nvme_mib: args.nvme,
        icount: args.icount,
        isa: args.isa,
        load_module: !args.no_module,
        append: args.append.join(" "),
        console: args.console,
    };
    if args.prepare {
        return prepare(&machine);
    }

    let program = args.command[0].display();
    match machine.run(&args.command, &mut io::stdout(), &mut io::stderr()) {
        Ok(Status::NotFound) => Exit::NotFound.because(format_args!(
            "{program}: not found in the guest; copy it in with --with"
        )),
        Ok(Status::NotExecutable { reason }) => {
            Exit::NotExecutable.because(format_args!("{program}: {reason}"))
        }
        Ok(status) => Exit::Command(status.code()),
        Err(error) if error.is_broken_pipe() => Exit::BrokenPipe,
        Err(error) => Exit::Failure.because(error),
    }
}

fn prepare(machine: &Machine) -> Exit {
    match machine.prepare() {
        Ok(module) => {
            println!("{}", module.display());
            Exit::Success
        }
        Err(error) => Exit::Failure.because(error),
    }
}
