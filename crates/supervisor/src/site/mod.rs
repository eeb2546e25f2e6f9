//! How the supervisor answers the questions of one site in one process.
//!
//! Each file uses only those before it: `pulse`, `state`, `counts`, `traces`, `churn`, `purchase`,
//! `carry_over`, `reuse`, `priority`, `merger`, `verdict`, `growth`.

mod carry_over;
mod churn;
mod counts;
mod growth;
mod merger;
mod priority;
mod pulse;
mod purchase;
mod reuse;
mod state;
mod traces;
mod verdict;

use std::time::Instant;

use underpass_abi::SYSCALL_SIZE;
use underpass_abi::sys::*;
use underpass_symbols::syscall_name;

use crate::turn::Turn;

pub use counts::{exits, short_chains_ns};
pub use state::{Answer, Site};

impl Site {
    pub fn answer(&mut self, turn: &mut Turn<'_>) -> Answer {
        if turn.context.policy.costs().is_some() {
            self.pulse.take(self.site_runs(), Instant::now());
        }
        let answer = match turn.question.event.kind {
            UP_EVENT_HOT => Some(self.hot(turn)),
            UP_EVENT_EXIT => self.exit(turn),
            UP_QUESTION_LINK => self.merge(turn),
            _ => {
                self.review_samples = turn.context.policy.next_review(self.review_samples);
                None
            }
        };
        answer.unwrap_or_else(|| self.judge(turn))
    }

    /// Returns an answer if that needs no verdict.
    fn exit(&mut self, turn: &mut Turn<'_>) -> Option<Answer> {
        let event = &turn.question.event;
        // Another thread may have asked about a fragment that has since been replaced.
        let fragment = self.fragment(turn.question.fragment)?;
        let point = *fragment.points.get(event.point as usize)?;
        if let Some(key) = point.key(event.target) {
            // The module drops a fragment of generated code by itself, if its mapping changes.
            if (self.installed.get(&key)).is_some_and(|it| !it.fragment.pages.is_empty()) {
                self.forget_fragment(key);
            }
            if !self.pulse.is_idle && !self.installed.contains_key(&key) && !self.is_barred(key) {
                self.extend(key, turn);
                self.catch_up(turn);
            }
        } else if u32::from(point.kind) == UP_POINT_CALL && point.ip == event.regs.ip + SYSCALL_SIZE
        {
            let name = syscall_name(event.regs.ax as u32);
            self.note(format!("a call of {name} is not chained"));
        } else {
            return self.discard_if_replaced(&fragment, turn);
        }
        None
    }
}
