//! Decides where the runs take place, and takes them there.

use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use underpass_lab::{Kernel, Machine};

use crate::host::Host;
use crate::plan::{Answer, Plan, Run, Storage};
use crate::progress::Progress;
use crate::report::Method;
use crate::runner::Runner;
use crate::settings::{Settings, Subject};
use crate::workloads::Workloads;
use crate::{Error, guest};

const MAX_GUEST_CPUS: usize = 16;
const GUEST_TIME_LIMIT: Duration = Duration::from_secs(12 * 3600);

pub fn choose(settings: &Settings, host: &Host) -> Result<Method, Error> {
    let rounds = settings.rounds;
    if host.emulated {
        Err(Error::Emulated)
    } else if settings.count || settings.isa {
        Ok(Method::Emulated)
    } else if host.has_module {
        match settings.isolation {
            _ if settings.unmitigated => Err(Error::Mitigations),
            Some(wanted) if wanted != host.isolated => Err(Error::Isolation(host.isolated)),
            _ => Ok(Method::Here { rounds }),
        }
    } else if machine(settings).uses_kvm()? {
        Ok(Method::Kvm { rounds })
    } else {
        Ok(Method::Emulated)
    }
}

pub struct Venue<'a> {
    pub settings: &'a Settings,
    pub method: Method,
    pub workloads: &'a Workloads,
}

impl Venue<'_> {
    pub fn carry_out(
        &self,
        runs: Vec<Run>,
        isolation: bool,
        progress: &Progress,
    ) -> Result<Vec<Answer>, Error> {
        let here = matches!(self.method, Method::Here { .. });
        let needs_disk = runs.iter().any(|run| matches!(run.place, Storage::Disk));
        let disk = match here {
            true => self.settings.disk.clone(),
            false => Some(guest::DISK_FOLDER.into()),
        };
        let plan = Plan {
            counting: self.method == Method::Emulated,
            disk: disk.filter(|_| needs_disk),
            runs,
        };
        if !here {
            let machine = self.guest(isolation, plan.counting);
            return guest::carry_out(machine, plan, self.workloads.folder(), progress);
        }
        let runner = Runner::new(&self.settings.executable, &plan)?;
        let answer = |run| {
            let answer = runner.answer(run);
            progress.advance();
            progress.check().map(|()| answer)
        };
        plan.runs.iter().map(answer).collect()
    }

    fn guest(&self, isolation: bool, counting: bool) -> Machine {
        let mut with = [self.workloads.files(), self.settings.with.clone()].concat();
        if let Subject::Command(words) = &self.settings.subject {
            with.extend(words.first().map(PathBuf::from));
        }
        let cpus = thread::available_parallelism().map_or(1, usize::from);
        Machine {
            pti: isolation,
            cpus: if counting {
                1
            } else {
                cpus.min(MAX_GUEST_CPUS) as u32
            },
            icount: counting,
            timeout: GUEST_TIME_LIMIT,
            with,
            ..machine(self.settings)
        }
    }
}

fn machine(settings: &Settings) -> Machine {
    Machine {
        kernel: Kernel::Debian(settings.kernel),
        isa: settings.isa,
        append: match settings.unmitigated {
            true => "mitigations=off".into(),
            false => String::new(),
        },
        ..Machine::new(&settings.executable)
    }
}
