//! What the supervisor knows of one process, and how it answers the process's questions.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use underpass_abi::sys::*;
use underpass_abi::{Device, Error, Install, PAGE_SIZE};
use underpass_symbols::{Layout, executable_id, locate, syscall_name};
use underpass_translate::Trace;

use crate::listing::{Names, listing};
use crate::policy::Policy;
use crate::program::{CodeCache, Program};
use crate::report::{self, State};
use crate::site::{Answer, Site};
use crate::warm::{Mismatch, Paths, SharedStore, StoredSite};

/// Something that an operator would want to hear of.
#[derive(Debug)]
pub enum Notice {
    Warmed { sites: usize },
    Withdrawn { pid: u32, site: Box<report::Site> },
}

/// What a session's processes share.
pub struct Context {
    pub device: Device,
    pub policy: Policy,
    pub listings: bool,
    pub store: Option<SharedStore>,
    pub notices: Vec<Notice>,
}

pub struct Process {
    id: u32,
    pub pid: u32,
    generation: u64,
    code: CodeCache,
    names: Names,
    sites: FxHashMap<u64, Site>,
    /// Of its program, if profiles are stored.
    build_id: Option<String>,
    layout: Layout,
    /// The stored sites that have not been tried yet.
    awaited: Vec<Rc<StoredSite>>,
}

/// The site is named after its instruction, which is two bytes long.
fn new_site(pid: u32, ip: u64, nr: u32) -> Site {
    Site::new(ip, nr, locate(pid, ip - 2))
}

impl Process {
    pub fn new(event: &up_event, context: &Context) -> Self {
        let store = context.store.as_ref();
        let build_id = store.and_then(|_| executable_id(event.pid));
        let awaited = store.zip(build_id.as_ref());
        Self {
            id: event.process,
            pid: event.pid,
            generation: 0,
            code: CodeCache::default(),
            names: Names::default(),
            sites: FxHashMap::default(),
            awaited: awaited.map_or(Vec::new(), |(store, id)| store.borrow_mut().sites(id)),
            build_id,
            layout: Layout::default(),
        }
    }

    pub fn forget_code(&mut self) {
        self.code = CodeCache::default();
    }

    /// Installs a trace, which answers the question, or returns another answer.
    pub fn consider(&mut self, event: &up_event, context: &mut Context) -> Option<up_decide> {
        if event.generation > self.generation {
            self.generation = event.generation;
            self.forget_code();
            self.names = Names::default();
            self.layout = Layout::default();
            self.sites.values_mut().for_each(Site::forget_paths);
        }
        if event.kind == UP_EVENT_NEW {
            return Some(self.greet(event, context));
        }
        let site = self.sites.remove(&event.site);
        let mut site = site.unwrap_or_else(|| new_site(self.pid, event.site, event.nr));
        let was_translated = site.state == State::Translated;

        let mut answer = Answer::Keep;
        if event.generation == self.generation {
            let mut program = Program::new(&context.device, self.id, &mut self.code);
            answer = site.answer(event, &context.policy, &mut program);
        }
        if let Answer::Install(trace) = &answer {
            match self.install(&mut site, trace, &event.counts, context) {
                Ok(()) => self.store(&site, context),
                Err(Error::Stale | Error::Gone) => answer = Answer::Keep,
                Err(refusal) => answer = site.refused(event, refusal.to_string()),
            }
        }
        if was_translated && site.state == State::Withdrawn {
            self.withdrawn(&site, context);
        }

        let review_samples = site.review_samples;
        self.sites.insert(event.site, site);
        let (flags, skip_calls) = match answer {
            Answer::Install(_) => return None,
            Answer::Keep => (0, 0),
            Answer::Drop(calls) => (UP_DECIDE_DROP, calls),
        };
        Some(up_decide {
            flags,
            skip_calls,
            review_samples,
            ..Default::default()
        })
    }

    fn install(
        &mut self,
        site: &mut Site,
        trace: &Trace,
        counts: &up_counts,
        context: &Context,
    ) -> Result<(), Error> {
        context.device.install(&Install {
            process: self.id,
            generation: self.generation,
            site: site.ip(),
            review_samples: site.review_samples,
            code: &trace.code,
            epilogue: trace.epilogue,
            points: &trace.points,
        })?;
        site.installed(counts, trace);
        if context.listings {
            site.code = listing(site.profile(), trace, self.pid, &mut self.names);
        }
        Ok(())
    }

    /// Done at each install, since a short command may be gone by any later time.
    fn store(&mut self, site: &Site, context: &Context) {
        let Some((store, build_id)) = context.store.as_ref().zip(self.build_id.as_ref()) else {
            return;
        };
        let portable = |layout: &Layout| site.paths.store(layout, site.nr, site.path_ns);
        let stored = portable(&self.layout).or_else(|| {
            self.layout = Layout::of(self.pid);
            portable(&self.layout)
        });
        if let Some(stored) = stored {
            store.borrow_mut().put(build_id, stored);
        }
    }

    fn withdrawn(&self, site: &Site, context: &mut Context) {
        let stored = context.store.as_ref().zip(self.build_id.as_ref());
        if let Some(((store, build_id), place)) = stored.zip(self.layout.place(site.ip())) {
            store.borrow_mut().remove(build_id, place);
        }
        let site = self.describe(site, context).into();
        let pid = self.pid;
        context.notices.push(Notice::Withdrawn { pid, site });
    }

    /// Once the process uses any stored site, its libraries are there, and it gets them all.
    fn greet(&mut self, event: &up_event, context: &mut Context) -> up_decide {
        let in_page = |offset: u64| offset % PAGE_SIZE;
        let mut awaited = self.awaited.iter();
        if awaited.any(|site| in_page(site.offset) == in_page(event.site)) {
            self.layout = Layout::of(self.pid);
            let place = self.layout.place(event.site);
            if self.awaited.iter().any(|site| Some(site.place()) == place) {
                self.warm_up(event.site, context);
            }
        }
        let site = self.sites.get(&event.site);
        up_decide {
            flags: u32::from(self.awaited.is_empty()) * UP_DECIDE_KNOWN,
            review_samples: site.map_or(0, |site| site.review_samples),
            ..Default::default()
        }
    }

    fn warm_up(&mut self, asking: u64, context: &mut Context) {
        let mut ready = Vec::new();
        self.awaited.retain(|stored| {
            let (object, offset) = stored.place();
            let ip = self.layout.address(object, offset);
            let found = ip.and_then(|ip| Some((ip, Paths::load(stored, &self.layout)?)));
            let found = found.map(|(ip, paths)| ready.push((ip, paths, Rc::clone(stored))));
            found.is_none()
        });
        // The last install lets a held thread go, and the others are then ready for it.
        ready.sort_by_key(|&(ip, ..)| ip == asking);
        let mut sites = 0;
        for (ip, paths, stored) in ready {
            if !self.sites.contains_key(&ip) {
                sites += usize::from(self.restore(ip, paths, &stored, context).is_some());
            }
        }
        if sites > 0 {
            context.notices.push(Notice::Warmed { sites });
        }
    }

    /// If this fails, the site is learned as any other is.
    fn restore(
        &mut self,
        ip: u64,
        paths: Paths,
        stored: &StoredSite,
        context: &Context,
    ) -> Option<()> {
        // The profile may date from a boot with dearer transitions.
        let gain = context.policy.costs().zip(stored.path_ns);
        let gain_ns = gain.map(|(costs, path_ns)| costs.gain_ns(path_ns));
        gain_ns.is_none_or(|gain| gain > 0.0).then_some(())?;

        let mut program = Program::new(&context.device, self.id, &mut self.code);
        let profile = paths.replay(ip, &mut program).inspect_err(|mismatch| {
            let store = context.store.as_ref().zip(self.build_id.as_ref());
            if let (Mismatch::Wrong, Some((store, build_id))) = (mismatch, store) {
                store.borrow_mut().reject(build_id, stored);
            }
        });
        let mut site = new_site(self.pid, ip, stored.nr);
        (site.path_ns, site.gain_ns) = (stored.path_ns, gain_ns);
        let trace = site.restore(profile.ok()?, paths, &context.policy).ok()?;

        let counts = context.device.site_counts(self.id, ip).or_else(|_| {
            let added = context.device.decide(up_decide {
                process: self.id,
                site: ip,
                flags: UP_DECIDE_ADD,
                ..Default::default()
            });
            added.map(|()| up_counts::default())
        });
        self.install(&mut site, &trace, &counts.ok()?, context)
            .ok()?;
        self.sites.insert(ip, site);
        Some(())
    }

    fn describe(&self, site: &Site, context: &Context) -> report::Site {
        let counts = context.device.site_counts(self.id, site.ip());
        let counts = counts.unwrap_or_default();
        let exits = report::Exits::from(counts);
        let costs = context.policy.costs().zip(site.path_ns);
        report::Site {
            object: site.location.object.clone(),
            symbol: site.location.symbol.clone(),
            syscall: syscall_name(site.nr),
            state: site.state,
            reason: site.reason.clone(),
            warm: site.warm,
            bypassed: counts.bypassed,
            exits,
            stops: site.stops.clone(),
            gain_ns: site.gain_ns,
            saved_ns: costs.map(|(costs, path_ns)| {
                counts.bypassed as f64 * costs.gain_ns(path_ns)
                    - exits.total() as f64 * costs.exit_loss_ns(path_ns)
            }),
            code: site.code.clone(),
        }
    }

    /// Its sites, with their counts as they are now.
    pub fn sites<'a>(&'a self, context: &'a Context) -> impl Iterator<Item = report::Site> + 'a {
        self.sites.values().map(|site| self.describe(site, context))
    }
}
