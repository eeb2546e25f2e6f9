//! What the supervisor knows of one process, and how it answers the process's questions.

use std::fs;
use std::os::unix::fs::MetadataExt;

use rustc_hash::FxHashMap;
use underpass_abi::sys::*;
use underpass_abi::{Error, PAGE_SIZE};
use underpass_model::{Account, Work};
use underpass_symbols::{Layout, executable_id};

use crate::context::Context;
use crate::ledger::Ledger;
use crate::listing::Names;
use crate::places::Files;
use crate::program::{CodeCache, Program};
use crate::report::{self, State};
use crate::site::{Answer, Site};
use crate::statement::Statement;
use crate::turn::Turn;
use crate::warm::Place;

/// Funds for fewer instructions than this are not worth a question.
const LEAST_LEARNED: usize = 100;
const QUIET_NS: (f64, f64) = (1e6, 2e9);

/// Something that an operator would want to hear of.
#[derive(Debug)]
pub enum Notice {
    Warmed { sites: usize },
    Withdrawn { pid: u32, site: Box<report::Site> },
}

/// What the ledger has been told of a process.
#[derive(Clone, Copy, Default)]
struct Booked {
    saved_ns: f64,
    hook_ns: f64,
    time_ns: f64,
    bypassed: u64,
}

pub struct Process {
    id: u32,
    pub pid: u32,
    /// Its executable's build id, or else a name for that file.
    pub program_id: String,
    generation: u64,
    code: CodeCache,
    names: Names,
    sites: FxHashMap<u64, Site>,
    layout: Layout,
    files: Files,
    /// The stored sites that have not been tried yet, once it has greeted.
    awaited: Option<Vec<Place>>,
    booked: Booked,
}

fn program_id(pid: u32) -> String {
    executable_id(pid).unwrap_or_else(|| {
        let file = fs::metadata(format!("/proc/{pid}/exe"));
        format!("file {:?}", file.map(|file| (file.dev(), file.ino())).ok())
    })
}

impl Process {
    pub fn new(event: &up_event) -> Self {
        Self {
            id: event.process,
            pid: event.pid,
            program_id: program_id(event.pid),
            generation: 0,
            code: CodeCache::default(),
            names: Names::default(),
            sites: FxHashMap::default(),
            layout: Layout::default(),
            files: Files::default(),
            awaited: None,
            booked: Booked::default(),
        }
    }

    pub fn forget_code(&mut self) {
        self.code = CodeCache::default();
    }

    /// Brings the ledger up to date with what the process has done.
    pub fn settle(&mut self, context: &Context, ledger: &mut Ledger) -> Result<(), Error> {
        let mut census = Vec::new();
        let cpu_ns = context.device.census(self.id, &mut census)?;
        let (mut now, mut entered) = (Booked::default(), 0);
        for row in &census {
            entered += row.native + row.counts.exits.iter().sum::<u64>();
            now.bypassed += row.counts.bypassed;
            if let Some(site) = self.sites.get_mut(&row.site) {
                site.census = *row;
                now.saved_ns += site.saved_ns(row, &context.costs);
            }
        }
        now.hook_ns = entered as f64 * context.costs.hook_ns();
        now.time_ns = ledger.time_ns(cpu_ns, entered);
        let before = std::mem::replace(&mut self.booked, now);
        ledger.saved_ns += now.saved_ns - before.saved_ns;
        let account = ledger.program(&self.program_id);
        account.saved_ns += (now.saved_ns - now.hook_ns) - (before.saved_ns - before.hook_ns);
        account.time_ns += now.time_ns - before.time_ns;
        Ok(())
    }

    /// Installs what it can pay for, and returns the answer.
    pub fn consider(
        &mut self,
        question: &up_question,
        context: &Context,
        ledger: &mut Ledger,
        notices: &mut Vec<Notice>,
    ) -> Result<up_decide, Error> {
        let event = &question.event;
        if event.generation > self.generation {
            self.generation = event.generation;
            self.forget_code();
            self.names = Names::default();
            self.layout = Layout::of(self.pid);
            self.sites.values_mut().for_each(Site::forget_code);
        }
        let warm_sites = (event.kind == UP_EVENT_NEW).then(|| self.stored_sites(event, context));
        if warm_sites.is_none() && !self.sites.contains_key(&event.site) {
            self.add_site(Site::new(event.site, event.nr), context);
        }
        self.settle(context, ledger)?;
        let times = context.device.times()?;
        let target = ledger.target(&times, ledger.saved_ns);
        // The module knows the unhooked calls only of the target, so each program gets its share.
        let own = *ledger.program(&self.program_id);
        let share = (own.time_ns / ledger.time_ns(times.cpu_ns, times.entered).max(1.0)).min(1.0);
        let own = Account {
            time_ns: share * target.time_ns,
            transitions_ns: share * target.transitions_ns,
            ..own
        };
        let accounts = [target, own];
        let funds_ns = accounts.map(|account| context.policy.funds_ns(&account));

        let mut turn = Turn {
            question,
            context,
            program: Program::new(&context.device, self.id, &mut self.code),
            program_id: &self.program_id,
            layout: &mut self.layout,
            names: &mut self.names,
            funds_ns: funds_ns[0].min(funds_ns[1]),
            profits: self.booked.saved_ns > self.booked.hook_ns,
            warmed: 0,
        };
        let (mut answer, mut is_withdrawn, mut added) = (Answer::Keep, false, Vec::new());
        if let Some(addresses) = warm_sites {
            let unknown = addresses
                .into_iter()
                .filter(|ip| !self.sites.contains_key(ip));
            added.extend(unknown.filter_map(|ip| warm_site(ip, &mut turn)));
        } else if let Some(site) = self.sites.get_mut(&event.site)
            && event.generation == self.generation
        {
            let was_translated = site.state == State::Translated;
            answer = site.answer(&mut turn);
            is_withdrawn = was_translated && site.state == State::Withdrawn;
        }
        let (left_ns, warmed) = (turn.funds_ns, turn.warmed);
        added
            .into_iter()
            .for_each(|site| self.add_site(site, context));
        notices.extend((warmed > 0).then_some(Notice::Warmed { sites: warmed }));
        if is_withdrawn {
            let site = self.statement(context, Some(event.site)).sites.pop();
            let pid = self.pid;
            notices.extend(site.map(|site| Notice::Withdrawn {
                pid,
                site: site.into(),
            }));
        }
        self.steer(
            context,
            &accounts[usize::from(funds_ns[1] < funds_ns[0])],
            left_ns,
        )?;

        let is_known = self.awaited.as_ref().is_some_and(Vec::is_empty);
        let (drop, skip_calls) = match answer {
            Answer::Keep => (0, 0),
            Answer::Drop(calls) => (UP_DECIDE_DROP, calls),
        };
        Ok(up_decide {
            flags: drop | (u32::from(is_known) * UP_DECIDE_KNOWN),
            skip_calls,
            review_samples: (self.sites.get(&event.site)).map_or(0, |site| site.review_samples),
            ..Default::default()
        })
    }

    fn add_site(&mut self, site: Site, context: &Context) {
        if self.layout.holding(site.ip).is_none() {
            self.layout = Layout::of(self.pid);
        }
        if let Some(mapping) = self.layout.holding(site.ip) {
            (context.places.borrow_mut()).keep_open(self.pid, mapping, &mut self.files);
        }
        self.sites.insert(site.ip, site);
    }

    /// Tells the module what a bypassed call gains, and stops the questions that nothing can pay for.
    fn steer(&self, context: &Context, account: &Account, funds_ns: f64) -> Result<(), Error> {
        let Booked {
            saved_ns, bypassed, ..
        } = self.booked;
        let Some(gain_ns) = context.policy.paced_gain_ns(saved_ns, bypassed) else {
            return Ok(());
        };
        let lacking_ns = context.costs.work_ns(Work::Learn(LEAST_LEARNED)) - funds_ns;
        // Savings that have only just begun do not show in the account's rate yet.
        let pause_ns = account
            .time_to_earn_ns(lacking_ns)
            .min(account.time_ns / 8.0);
        context.device.steer(up_steer {
            process: self.id,
            reserved: 0,
            gain_ns,
            quiet_ns: match lacking_ns > 0.0 {
                true => pause_ns.clamp(QUIET_NS.0, QUIET_NS.1) as u64,
                false => 0,
            },
        })
    }

    /// Once the process uses any stored site, its libraries are there, and it gets them all.
    fn stored_sites(&mut self, event: &up_event, context: &Context) -> Vec<u64> {
        let stored = || context.store.borrow_mut().places(&self.program_id);
        let awaited = self.awaited.get_or_insert_with(stored);
        if !awaited
            .iter()
            .any(|it| it.1 % PAGE_SIZE == event.site % PAGE_SIZE)
        {
            return Vec::new();
        }
        self.layout = Layout::of(self.pid);
        let address = |(id, offset): &Place| self.layout.address(id, *offset);
        let addresses = Vec::from_iter(awaited.iter().filter_map(address));
        if !addresses.contains(&event.site) {
            return Vec::new();
        }
        awaited.retain(|place| address(place).is_none());
        addresses
    }

    /// What it has done so far, at one site or at all.
    pub fn statement(&self, context: &Context, only: Option<u64>) -> Statement {
        let mut census = Vec::new();
        let _ = context.device.census(self.id, &mut census);
        census.retain(|row| only.is_none_or(|ip| ip == row.site));
        Statement::new(&census, &self.sites, context, |sites| {
            (context.places.borrow_mut()).locate(sites, &self.layout, &self.files)
        })
    }
}

/// A site that the process need not have used yet, if the store has a trace for it.
fn warm_site(ip: u64, turn: &mut Turn<'_>) -> Option<Site> {
    let (device, event) = (&turn.context.device, &turn.question.event);
    if device.site_counts(event.process, ip).is_err() {
        let addition = up_decide {
            process: event.process,
            site: ip,
            flags: UP_DECIDE_ADD,
            ..Default::default()
        };
        device.decide(addition).ok()?;
    }
    let mut site = Site::new(ip, 0);
    site.warm_up(turn).then_some(site)
}
