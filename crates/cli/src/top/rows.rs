//! Turns two statuses into rates, for each process and each of its sites.

use std::collections::HashMap;

use underpass_daemon::status::Status;
use underpass_supervisor::report::Exits;
use underpass_supervisor::wording::exits;

use crate::overview::{saved, site_name, site_state};
use crate::summary::plain;

/// Bypassed calls, the five kinds of exit, and modelled nanoseconds saved.
pub type Figures = [Option<f64>; 7];

/// A pid, and the name of a site or nothing.
pub type Key = (u32, Option<String>);

pub struct Row {
    pub key: Key,
    pub name: String,
    pub detail: String,
    totals: Figures,
    /// The change for each second since the previous status, or `None` if that did not have the row.
    pub rates: Figures,
}

fn row(key: Key, name: String, about: String, counts: (u64, Exits, Option<f64>)) -> Row {
    let (bypassed, left, saved_ns) = counts;
    let [a, b, c, d, e] = left.named().map(|(_, count)| Some(count as f64));
    Row {
        key,
        name,
        detail: format!(
            "{about}\nIn all: {bypassed} bypassed, {} saved (modelled); exits: {}",
            saved(saved_ns),
            exits(&left)
        ),
        totals: [Some(bypassed as f64), a, b, c, d, e, saved_ns],
        rates: Figures::default(),
    }
}

/// The busiest process first, each followed by its sites. `before` was made `seconds` ago.
pub fn rows(status: &Status, before: &[Row], seconds: f64) -> Vec<Row> {
    let before: HashMap<_, _> = before.iter().map(|row| (&row.key, row.totals)).collect();
    let with_rates = |mut row: Row| {
        // Counts that have fallen are those of a new session.
        let old = before.get(&row.key).filter(|old| old[0] <= row.totals[0]);
        let change = |n: usize| Some((row.totals[n]? - old?[n]?) / seconds);
        row.rates = std::array::from_fn(change);
        row
    };
    let busiest = |one: &Row, other: &Row| {
        let rate = |row: &Row| row.rates[0].unwrap_or(0.0);
        rate(other).total_cmp(&rate(one))
    };
    let mut groups = Vec::new();
    for target in &status.targets {
        for process in &target.processes {
            let (pid, name) = (process.pid, plain(&process.name));
            let about = format!("{name}, of {} {}", target.kind, plain(&target.name));
            let counts = (process.bypassed, process.exits, process.saved_ns);
            let mut group = vec![with_rates(row((pid, None), name, about, counts))];
            group.extend(process.sites.iter().map(|site| {
                let key = (pid, Some(site_name(site)));
                let about = format!("{}: {}", site_name(site), site_state(site));
                let counts = (site.bypassed, site.exits, site.saved_ns);
                with_rates(row(key, format!("  {}", site_name(site)), about, counts))
            }));
            group[1..].sort_by(busiest);
            groups.push(group);
        }
    }
    groups.sort_by(|one, other| busiest(&one[0], &other[0]));
    groups.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(bypassed: [u64; 2]) -> Status {
        let process = |pid: usize| {
            serde_json::json!({
                "pid": pid, "name": "a\x1b", "uid": 0, "bypassed": bypassed[pid], "sites": [],
                "exits": Exits { fault: bypassed[pid] / 10, ..Exits::default() },
                "saved_ns": bypassed[pid] * 100,
            })
        };
        let target = serde_json::json!({
            "kind": "pid", "name": "0", "policy": "model", "source": "command",
            "processes": [process(0), process(1)],
        });
        let mut status = Status::default();
        status.targets.push(serde_json::from_value(target).unwrap());
        status
    }

    #[test]
    fn the_process_that_is_busiest_now_comes_first() {
        let first = rows(&status([9000, 100]), &[], 1.0);
        assert_eq!((first[0].rates, &*first[0].name), ([None; 7], "a\\u{1b}"));
        let second = rows(&status([9020, 300]), &first, 2.0);
        assert_eq!(second[0].key.0, 1);
        assert_eq!(
            second[0].rates,
            [100.0, 0.0, 0.0, 10.0, 0.0, 0.0, 10_000.0].map(Some)
        );
        assert_eq!(rows(&status([0, 0]), &second, 1.0)[0].rates, [None; 7]);
    }
}
