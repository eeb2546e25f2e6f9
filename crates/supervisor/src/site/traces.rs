//! Installs a site's fragments in the module, and keeps track of which ones are there.

use std::cell::RefCell;
use std::rc::Rc;

use underpass_abi::Error;

use super::state::{Answer, Baseline, Installed, Refusal, Site};
use crate::book::{Fragment, Key};
use crate::report::State;
use crate::turn::Turn;

impl Site {
    pub(super) fn fragment(&self, id: u32) -> Option<Rc<Fragment>> {
        Some(Rc::clone(
            &self.installed.get(self.keys.get(&id)?)?.fragment,
        ))
    }

    pub(super) fn install(
        &mut self,
        fragment: &Rc<Fragment>,
        turn: &Turn<'_>,
    ) -> Result<(), Refusal> {
        if fragment.key == Key::ROOT {
            self.review_samples = turn.context.policy.first_review();
        }
        let image = match turn.install(self.ip, fragment, self.review_samples) {
            Ok(image) => image,
            Err(Error::Stale | Error::Gone) => return Err(Refusal::Stale),
            Err(error) => {
                self.note(error.to_string());
                return Err(Refusal::Never(error.to_string()));
            }
        };
        let installed = Installed {
            fragment: Rc::clone(fragment),
            _image: image,
            baseline: Baseline {
                hits: 0,
                site_runs: self.site_runs(),
            },
        };
        self.forget_fragment(fragment.key);
        self.installed.insert(fragment.key, installed);
        self.keys.insert(fragment.id.0, fragment.key);
        self.weight.0 += fragment.weight.0;
        self.weight.1 += fragment.weight.1;
        (self.judged, self.at_install) = (self.census, self.census);
        if fragment.key == Key::ROOT {
            (self.state, self.reason) = (State::Translated, None);
        }
        Ok(())
    }

    /// For when the module has no trace for the site, or is about to drop it.
    pub(super) fn forget_traces(&mut self) {
        self.installed.clear();
        self.keys.clear();
        self.merger_ns = None;
        self.starved = None;
        self.caught_up = 0;
    }

    /// For when the module no longer has this fragment.
    pub(super) fn forget_fragment(&mut self, key: Key) {
        if let Some(old) = self.installed.remove(&key) {
            self.keys.remove(&old.fragment.id.0);
        }
    }

    /// For when the code has changed.
    pub fn forget_code(&mut self) {
        self.forget_traces();
        self.book = None;
        self.deferrals.clear();
    }

    /// Goes on with a copy of the book, which lacks a fragment that is not of this process's code.
    pub(super) fn leave_book(&mut self, key: Key) {
        let copy = self.book.as_ref().map(|book| book.borrow().without(key));
        self.book = copy.map(|book| Rc::new(RefCell::new(book)));
        self.caught_up = self.caught_up.saturating_sub(1);
    }

    /// Leaves the site native for a while, and for longer each time.
    pub(super) fn drop(&mut self, reason: String) -> Answer {
        // The next call may come from another caller. A trace that did not pay waits longer.
        let calls = if self.installed.is_empty() { 64 } else { 4_096 };
        self.drops += 1;
        self.stay_native(reason, calls << (2 * (self.drops - 1).min(7)))
    }

    pub(super) fn stay_native(&mut self, reason: String, calls: u32) -> Answer {
        self.forget_traces();
        self.state = self.state.min(State::Withdrawn);
        self.reason = Some(reason);
        Answer::Drop(calls)
    }
}
