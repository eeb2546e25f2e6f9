//! Gives a site what another process, or an earlier run, has learned.

use std::cell::RefCell;
use std::rc::Rc;

use underpass_model::Work;

use super::carry_over::take_up;
use super::state::{Refusal, Site};
use crate::book::{Book, Entry, Fragment, Key, Mismatch, SharedBook};
use crate::turn::Turn;
use crate::warm::{FileAddress, Found, StoredSite, walks_of};

/// Fragments that no exit has asked for leave funds for this many questions, and so for other sites.
const SPARE_QUESTIONS: f64 = 25.0;

impl Site {
    /// Installs a fragment that was not just made from this process's code, if that is the same.
    pub(super) fn reuse(
        &mut self,
        fragment: &Rc<Fragment>,
        turn: &mut Turn<'_>,
    ) -> Result<(), Refusal> {
        let cost_ns = turn.reuse_ns(fragment);
        if !turn.pay(cost_ns) {
            return Err(Refusal::NoFunds(cost_ns));
        }
        if fragment.compare(&mut turn.program).is_ok() {
            return self.install(fragment, turn);
        }
        self.leave_book(fragment.key);
        Err(Refusal::Stale)
    }

    /// What it takes to install as much of `book` as pays. One that is unfinished would only lose,
    /// so it waits until its next path can be paid for too.
    pub(super) fn restoring_ns(&self, book: &Book, turn: &Turn<'_>) -> f64 {
        let mut ns = 0.0;
        for entry in book.entries() {
            if !entry.is_absorbed {
                ns += turn.reuse_ns(&entry.fragment);
            }
            if !book.leaks && entry.fragment.reaches_call() {
                return ns;
            }
        }
        ns + self.next_path_ns(turn)
    }

    /// `None` if nothing is known that fits this process, so that the site has to be learned.
    pub(super) fn restore(&mut self, turn: &mut Turn<'_>) -> Option<Result<(), Refusal>> {
        let root = |book: &SharedBook| book.borrow().get(Key::ROOT);
        let has_start =
            |book: &SharedBook| root(book).is_some() || !book.borrow().waiting.is_empty();
        if !self.book.as_ref().is_some_and(has_start) {
            match self.find_book(turn)? {
                Ok(book) => (self.book, self.has_found_book) = (Some(book), true),
                Err(refusal) => return Some(Err(refusal)),
            }
        }
        let book = self.book.clone()?;
        let is_unfinished = book.borrow().is_unfinished();
        if is_unfinished && let Err(refusal) = take_up(&book, turn) {
            return Some(Err(refusal));
        }
        let first = root(&book)?;
        let needed_ns = self.restoring_ns(&book.borrow(), turn) + self.reserve_ns;
        if needed_ns > turn.funds_ns {
            return Some(Err(Refusal::NoFunds(needed_ns)));
        }
        if let Err(refusal) = self.reuse(&first, turn) {
            let still_fits = self.book.as_ref().and_then(root).is_some();
            return still_fits.then_some(Err(refusal));
        }
        self.reserve_ns = 0.0;
        self.catch_up(turn);
        if std::mem::take(&mut self.has_found_book) && turn.context.store.borrow().has_folder() {
            self.path_ns = self.path_ns.or(book.borrow().path_ns);
            self.warm = true;
            turn.warmed += 1;
        }
        Some(Ok(()))
    }

    /// Installs what the book has gained since this was last done. What cannot be paid for now comes
    /// later, or when an exit asks for it.
    pub(super) fn catch_up(&mut self, turn: &mut Turn<'_>) {
        let next = |site: &Self| {
            site.book
                .as_ref()?
                .borrow()
                .entries()
                .get(site.caught_up)
                .cloned()
        };
        let spare_ns = SPARE_QUESTIONS * turn.cost_ns(Work::Question);
        while let Some(Entry {
            fragment,
            is_absorbed,
        }) = next(self)
        {
            let is_needed = !is_absorbed && !self.installed.contains_key(&fragment.key);
            let is_dear = || turn.reuse_ns(&fragment) + spare_ns > turn.funds_ns;
            if is_needed && (is_dear() || self.reuse(&fragment, turn).is_err()) {
                break;
            }
            self.caught_up += 1;
        }
    }

    /// For a site that has not been hot yet. Returns whether it has a trace now.
    pub fn warm_up(&mut self, turn: &mut Turn<'_>) -> bool {
        let is_restored = matches!(self.restore(turn), Some(Ok(())));
        if let Some(book) = self.book.as_ref().filter(|_| is_restored) {
            self.nr = book.borrow().nr;
        }
        is_restored
    }

    pub(super) fn place(&self, turn: &Turn<'_>) -> Option<FileAddress> {
        let mapping = turn.layout.holding(self.ip)?;
        Some((mapping.id.clone(), mapping.offset_of(self.ip)))
    }

    fn find_book(&self, turn: &mut Turn<'_>) -> Option<Result<SharedBook, Refusal>> {
        let place = self.place(turn)?;
        let (store, program_id) = (&turn.context.store, turn.program_id);
        let budget = turn.funds_ns / turn.context.costs.instruction_ns;
        let found = (store.borrow_mut()).find(program_id, &place, !turn.context.listings, budget);
        let book = match found? {
            Found::Book(book, instructions) => {
                turn.funds_ns -= instructions * turn.context.costs.instruction_ns;
                book
            }
            Found::TooDear(instructions) => {
                return Some(Err(Refusal::NoFunds(
                    instructions * turn.context.costs.instruction_ns,
                )));
            }
            Found::Paths(stored) => return self.translate_stored(&stored, turn).map(Ok),
        };
        let mut displacements = book.borrow().displacements(turn.layout);
        if displacements.is_none() {
            turn.read_layout();
            displacements = book.borrow().displacements(turn.layout);
        }
        let displacements = displacements?;
        // A process can map one file twice, and then has two sites at one place.
        let own_distance = *displacements.first()?;
        (book.borrow().ip.wrapping_add_signed(own_distance) == self.ip).then_some(())?;
        if displacements.iter().all(|&distance| distance == 0) {
            return Some(Ok(book));
        }
        let moved = Rc::new(RefCell::new(book.borrow().moved(&displacements)));
        // Processes that start from now on are more likely to have these addresses.
        store.borrow_mut().replace(program_id, &place, &moved);
        Some(Ok(moved))
    }

    /// Makes one trace of a stored profile's paths.
    fn translate_stored(&self, stored: &StoredSite, turn: &mut Turn<'_>) -> Option<SharedBook> {
        let walks = walks_of(stored, turn.layout).or_else(|| {
            turn.read_layout();
            walks_of(stored, turn.layout)
        })?;
        let steps = walks.iter().map(|walk| walk.steps()).sum::<usize>();
        turn.pay(turn.cost_ns(Work::Learn(steps))).then_some(())?;
        let mut book = Book::new(self.ip, stored.nr);
        book.path_ns = stored.path_ns;
        let starts_here = walks.first().and_then(|walk| walk.start());
        let starts_here =
            starts_here.is_some_and(|place| (place.ip, place.context()) == (self.ip, 0));
        let fragment = if starts_here && steps <= StoredSite::MAX_STEPS {
            let numbers =
                Vec::from_iter(walks.into_iter().map(|walk| turn.add_walk(&mut book, walk)));
            turn.translate(&mut book, Key::ROOT, numbers)
        } else {
            Err(Mismatch::Wrong)
        };
        if fragment.as_ref().is_err_and(|it| *it == Mismatch::Wrong) {
            (turn.context.store.borrow_mut()).reject(turn.program_id, stored);
        }
        book.add(fragment.ok()?);
        let book = Rc::new(RefCell::new(book));
        turn.publish(&book);
        Some(book)
    }
}
