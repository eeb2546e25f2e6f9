//! The answering of one question: what it may use, and what it may spend.

use std::rc::Rc;

use underpass_abi::sys::*;
use underpass_abi::{Error, Install, Linkage};
use underpass_model::Work;
use underpass_symbols::Layout;

use crate::book::{Book, Fragment, Key, Mismatch, SharedBook, Source, Walk};
use crate::context::Context;
use crate::listing::Names;
use crate::program::Program;

/// How often an exit that has no link is taken before it asks, and one that may mean new code.
const ASK_ABOUT_OBSTACLE_AT: u32 = 64;
const ASK_ABOUT_CHANGE_AT: u32 = 8;

/// The module's number for a verified fragment, which lasts while some process has it.
pub type Image = Rc<u64>;

/// A hot site that lacks the funds for its first path.
#[derive(Clone, Copy)]
pub struct Claim {
    /// What a call is expected to gain, over the time of the path that has to be learned for that.
    pub payback: f64,
    pub wanted_ns: f64,
}

pub struct Turn<'a> {
    pub question: &'a up_question,
    pub context: &'a Context,
    pub program: Program<'a>,
    /// Names the process's program in the store.
    pub program_id: &'a str,
    pub layout: &'a mut Layout,
    pub names: &'a mut Names,
    pub funds_ns: f64,
    /// Whether the policy wants drafts of its paths.
    pub is_young: bool,
    /// Whether the process has gained more than the hook has cost it.
    pub profits: bool,
    /// Whether the traces of any of its sites have saved time.
    pub has_paying_site: bool,
    /// The most calls that any one of its sites has made natively.
    pub busiest_native: u64,
    /// The least that a scouted path of the process is waiting for.
    pub awaited_ns: Option<f64>,
    /// Of the sites that lack the funds for their first path, the one that would repay them soonest.
    pub best_claim: Option<Claim>,
    /// Whether a scouted path that waits is one that many of its site's runs leave for.
    pub lacks_usual_path: bool,
    /// Whether any site lacks the funds to merge its fragments. Rare paths then have to wait.
    pub awaits_merger: bool,
    /// The sites that have got their trace from a stored profile.
    pub warmed: usize,
}

impl Turn<'_> {
    pub fn cost_ns(&self, work: Work) -> f64 {
        self.context.costs.work_ns(work)
    }

    pub fn scouting_ns(&self, size: usize) -> f64 {
        let is_first = !self.context.has_scouted.get();
        f64::from(is_first) * self.cost_ns(Work::FirstUse) + self.cost_ns(Work::Scout(size))
    }

    /// Takes `ns` from the funds, if they suffice.
    pub fn pay(&mut self, ns: f64) -> bool {
        let suffices = ns <= self.funds_ns;
        self.funds_ns -= if suffices { ns } else { 0.0 };
        suffices
    }

    /// The most for which the funds suffice, of something whose cost grows in a straight line.
    pub fn affordable(&self, cost_ns: impl Fn(usize) -> f64) -> usize {
        ((self.funds_ns - cost_ns(0)) / (cost_ns(1) - cost_ns(0))) as usize
    }

    pub fn read_layout(&mut self) {
        *self.layout = Layout::of(self.question.event.pid);
    }

    /// Adds `walk` to the book, and returns its position.
    pub fn add_walk(&mut self, book: &mut Book, walk: Walk) -> u32 {
        let missing = book.add_objects(&walk, self.layout);
        if !missing.into_iter().all(|ip| self.program.is_generated(ip)) {
            self.read_layout();
            book.add_objects(&walk, self.layout);
        }
        book.walks.push(walk);
        book.walks.len() as u32 - 1
    }

    pub fn translate(
        &mut self,
        book: &mut Book,
        key: Key,
        walks: Vec<u32>,
    ) -> Result<Rc<Fragment>, Mismatch> {
        let pid = self.question.event.pid;
        let source = Source {
            program: &mut self.program,
            is_young: self.is_young,
            names: (self.context.listings).then_some((pid, &mut *self.names)),
        };
        Fragment::translate(book, key, walks, source).map(Rc::new)
    }

    /// Offers the book to other processes of the program, and to its later runs.
    pub fn publish(&self, book: &SharedBook) {
        self.context.store.borrow_mut().put(self.program_id, book);
    }

    fn image(&self, fragment: &Fragment) -> Option<Image> {
        self.context.images.borrow().get(&fragment.id.0)?.upgrade()
    }

    /// What it takes to give the process a fragment that has been translated.
    pub fn reuse_ns(&self, fragment: &Fragment) -> f64 {
        let is_verified = self.image(fragment).is_some();
        let size = fragment.size as usize;
        self.cost_ns(Work::Reuse(if is_verified { size / 4 } else { size }))
    }

    /// The fragment must have been translated from this process's code, or compared with it.
    pub fn install(
        &self,
        site: u64,
        fragment: &Fragment,
        review_samples: u32,
    ) -> Result<Image, Error> {
        let (context, event) = (self.context, &self.question.event);
        let mut install = Install {
            process: event.process,
            generation: event.generation,
            site,
            review_samples,
            code: &[],
            epilogue: fragment.epilogue,
            points: &[],
        };
        let mut linkage = Linkage {
            key: fragment.key.into(),
            id: fragment.id.0,
            ask_at: (context.policy).links_to_merge(&context.costs, fragment.size as usize, true),
            pages: &fragment.pages,
            ..Linkage::default()
        };
        if let Some(image) = self.image(fragment) {
            let shared = Linkage {
                image: *image,
                ..linkage
            };
            if context.device.install_linked(&install, &shared).is_ok() {
                return Ok(image);
            }
        }
        let ask_at = context.policy.ask_at();
        let points = fragment.points.iter();
        let points = points.map(|point| match (point.link, u32::from(point.kind)) {
            (1.., _) => point.for_module(ask_at),
            (_, UP_EXIT_UNSUPPORTED) if !fragment.pages.is_empty() => {
                point.for_module(ASK_ABOUT_CHANGE_AT)
            }
            _ => point.for_module(ASK_ABOUT_OBSTACLE_AT),
        });
        let points = Vec::from_iter(points);
        let links = Vec::from_iter(fragment.points.iter().map(|point| point.link));
        (install.code, install.points, linkage.links) = (&fragment.code, &points, &links);
        let image = Rc::new(context.device.install_linked(&install, &linkage)?);
        let mut images = context.images.borrow_mut();
        if images.len() == images.capacity() {
            images.retain(|_, image| image.strong_count() > 0);
        }
        images.insert(fragment.id.0, Rc::downgrade(&image));
        Ok(image)
    }
}
