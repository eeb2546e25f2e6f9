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
use crate::site::{Answer, Site, short_chains_ns};
use crate::statement::Statement;
use crate::tally::Tally;
use crate::turn::Turn;
use crate::warm::FileAddress;

/// Something that an operator would want to hear of.
#[derive(Debug)]
pub enum Notice {
    Warmed { sites: usize },
    Withdrawn { pid: u32, site: Box<report::Site> },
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
    /// The stored sites that have not been tried yet, from its first event on.
    awaited: Option<Vec<FileAddress>>,
    tally: Tally,
    busiest_native: u64,
    has_asked: bool,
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
            tally: Tally::default(),
            busiest_native: 0,
            has_asked: false,
        }
    }

    pub fn forget_code(&mut self) {
        self.code = CodeCache::default();
    }

    /// Brings the ledger up to date with what the process has done, and returns its tighter account.
    fn settle(&mut self, context: &Context, ledger: &mut Ledger) -> Result<Account, Error> {
        let mut census = Vec::new();
        let cpu_ns = context.device.census(self.id, &mut census)?;
        let mut saved_ns = -short_chains_ns(&census, &context.costs);
        for row in &census {
            if let Some(site) = self.sites.get_mut(&row.site) {
                self.tally.note_mergeable(site.update(row, &context.costs));
                saved_ns += site.saved_ns(row, &context.costs);
            }
        }
        self.busiest_native = census.iter().map(|row| row.native).max().unwrap_or(0);
        (self.tally).book(&census, cpu_ns, saved_ns, &self.program_id, ledger);
        Ok(ledger.tighter(&self.program_id, &context.device.times()?))
    }

    fn awaits_merger(&self) -> bool {
        self.sites.values().any(|site| site.merger_ns.is_some())
    }

    fn turn<'a>(
        &'a mut self,
        question: &'a up_question,
        context: &'a Context,
        account: &Account,
    ) -> (Turn<'a>, &'a mut FxHashMap<u64, Site>) {
        let awaits_merger = self.awaits_merger();
        let turn = Turn {
            question,
            context,
            program: Program::new(&context.device, self.id, &mut self.code),
            program_id: &self.program_id,
            layout: &mut self.layout,
            names: &mut self.names,
            funds_ns: context.policy.funds_ns(account),
            is_young: context.policy.wants_drafts(account),
            profits: self.tally.profits(&context.costs),
            has_paying_site: (self.sites.values())
                .any(|site| site.saved_ns(&site.census, &context.costs) > 0.0),
            busiest_native: self.busiest_native,
            awaited_ns: self
                .sites
                .values()
                .filter_map(|site| site.awaited_ns(&context.costs))
                .reduce(f64::min),
            best_claim: (self.sites.values().filter_map(Site::claim))
                .max_by(|a, b| a.payback.total_cmp(&b.payback)),
            lacks_usual_path: (self.sites.values())
                .any(|site| site.awaited_ns(&context.costs).is_some() && !site.is_settled()),
            awaits_merger,
            warmed: 0,
        };
        (turn, &mut self.sites)
    }

    /// For a process that has ended, or is no longer followed.
    pub fn close(&mut self, context: &Context, ledger: &mut Ledger) {
        // If the module cannot count any more, the earlier counts stand.
        let account = self.settle(context, ledger).ok();
        let Some(account) = account.filter(|_| context.store.borrow().has_folder()) else {
            return;
        };
        let mut question = up_question::default();
        question.event.pid = self.pid;
        let (mut turn, sites) = self.turn(&question, context, &account);
        let mut sites = Vec::from_iter(sites.values_mut());
        sites.sort_by_key(|site| site.wanted_ns().map(|ns| ns as u64));
        sites
            .into_iter()
            .for_each(|site| site.carry_over(&mut turn));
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
        let mut account = self.settle(context, ledger)?;
        if !std::mem::replace(&mut self.has_asked, true) {
            // The ledger hears of this question's cost only once it is answered.
            account.spent_ns += context.costs.work_ns(Work::ReadMaps);
        }
        let is_current = event.generation == self.generation;
        let (mut turn, sites) = self.turn(question, context, &account);
        let (mut answer, mut is_withdrawn, mut added) = (Answer::Keep, false, Vec::new());
        if let Some(addresses) = warm_sites {
            let unknown = addresses.into_iter().filter(|ip| !sites.contains_key(ip));
            added.extend(unknown.filter_map(|ip| warm_site(ip, &mut turn)));
        } else if let Some(site) = sites.get_mut(&event.site)
            && is_current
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
        if is_withdrawn && context.names_withdrawn {
            let site = self.statement(context, Some(event.site)).sites.pop();
            let pid = self.pid;
            notices.extend(site.map(|site| Notice::Withdrawn {
                pid,
                site: site.into(),
            }));
        }
        let awaits_merger = self.awaits_merger();
        let wanted = self.sites.values().flat_map(|site| {
            let path_ns = site
                .wanted_ns()
                .filter(|_| !awaits_merger || !site.is_settled());
            path_ns.into_iter().chain(site.merger_ns)
        });
        let wanted = wanted.filter(|&ns| ns > left_ns);
        // Without funds even a question is too dear.
        let lacking_ns = wanted.reduce(f64::min).unwrap_or(0.0) - left_ns;
        if let Some(steer) = self.tally.steer(
            self.id,
            context,
            &account,
            lacking_ns,
            ledger.clock_share(&account),
        ) {
            context.device.steer(steer)?;
        }

        let is_known = self.awaited.as_ref().is_some_and(Vec::is_empty);
        let (drop, skip_calls) = match answer {
            Answer::Keep => (0, 0),
            Answer::Drop(calls) => (UP_DECIDE_DROP, calls),
        };
        let site = self.sites.get(&event.site);
        let link = u32::from(site.is_some_and(|site| site.merger_ns.is_some())) * UP_DECIDE_LINK;
        Ok(up_decide {
            flags: drop | link | (u32::from(is_known) * UP_DECIDE_KNOWN),
            skip_calls,
            review_samples: site.map_or(0, |site| site.review_samples),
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
        let address = |(id, offset): &FileAddress| self.layout.address(id, *offset);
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
