//! Why calls stayed native.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use underpass_abi::sys::{up_times, up_totals};

use crate::decline::declined;

/// Further places count among the other calls.
const MAX_ROWS: usize = 1_000;
const UNHOOKED: &str =
    "the thread was unhooked, since watching it would have cost more than it gained";
const OTHER: &str = "other calls: at sites with few calls, or after a call that is never chained";

/// Calls that came from user space for one reason, after the calls of one site.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Native {
    /// One of a few fixed words, for programs. `reason` is for people.
    pub kind: String,
    pub reason: String,
    pub calls: u64,
    /// The module did not see these calls. Their number comes from the rate of those that it saw.
    pub estimated: bool,
    /// The site, if the reason has one.
    pub object: Option<String>,
    pub symbol: Option<String>,
    pub syscall: Option<String>,
}

impl Native {
    pub(crate) fn anywhere(kind: &str, reason: String, calls: u64) -> Self {
        Self {
            kind: kind.into(),
            reason,
            calls,
            estimated: false,
            object: None,
            symbol: None,
            syscall: None,
        }
    }
}

/// An estimate of the calls that threads made while they rested.
pub(crate) fn unhooked_calls(totals: &up_totals, times: &up_times) -> u64 {
    let seen = totals.entered + totals.counts.bypassed;
    let rate = seen as f64 / times.cpu_ns.saturating_sub(times.unhooked_ns).max(1) as f64;
    times.unhooked_calls + (rate * times.unhooked_ns.saturating_sub(times.rated_ns) as f64) as u64
}

/// Rows by their place and reason, so that many processes of one program make one.
#[derive(Clone, Default)]
pub(crate) struct Natives(BTreeMap<(String, [Option<String>; 3]), Native>);

impl Natives {
    pub fn add(&mut self, row: Native) {
        let place = [&row.object, &row.symbol, &row.syscall].map(Clone::clone);
        let (key, has_room) = ((row.reason.clone(), place), self.0.len() < MAX_ROWS);
        if let Some(earlier) = self.0.get_mut(&key) {
            earlier.calls += row.calls;
        } else if has_room {
            self.0.insert(key, row);
        }
    }

    /// The most calls come first.
    pub fn sorted(self) -> Vec<Native> {
        let mut rows = Vec::from_iter(self.0.into_values());
        rows.sort_by_key(|row| Reverse(row.calls));
        rows
    }

    /// With the reasons that have no site. The most calls come first.
    pub fn complete(self, totals: &up_totals, times: &up_times) -> Vec<Native> {
        let mut rows = Vec::from_iter(self.0.into_values());
        let kept = |(name, calls)| {
            Native::anywhere(
                "declined",
                format!("the thread was kept native: {name}"),
                calls,
            )
        };
        rows.extend(declined(totals).into_iter().map(kept));
        let explained = rows.iter().map(|row| row.calls).sum();
        rows.push(Native::anywhere(
            "other",
            OTHER.into(),
            totals.entered.saturating_sub(explained),
        ));
        rows.push(Native {
            estimated: true,
            ..Native::anywhere("unhooked", UNHOOKED.into(), unhooked_calls(totals, times))
        });
        rows.retain(|row| row.calls > 0);
        rows.sort_by_key(|row| Reverse(row.calls));
        rows
    }
}
