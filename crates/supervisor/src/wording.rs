//! The sentences that a run's summary and the daemon's status have in common.

use std::collections::BTreeMap;

use underpass_symbols::plain;

use crate::report::{Balance, Exits, Native};

fn counted<'a>(counts: impl IntoIterator<Item = (&'a str, u64)>) -> Option<String> {
    let present = counts.into_iter().filter(|(_, count)| *count > 0);
    let parts =
        Vec::from_iter(present.map(|(name, count)| format!("{count} {}", name.replace('_', " "))));
    (!parts.is_empty()).then(|| parts.join(", "))
}

pub fn exits(exits: &Exits) -> String {
    counted(exits.named()).unwrap_or_else(|| "none".into())
}

/// A net figure in words, so that a loss cannot be read as a saving.
pub fn net(saved_ns: f64) -> String {
    let word = if saved_ns < 0.0 { "loss" } else { "saving" };
    format!(
        "Net {word}: {:.1} ms (modelled, with every cost charged).",
        saved_ns.abs() / 1e6
    )
}

/// The share of all calls that was bypassed, if the module did not see them all.
pub fn unhooked(balance: &Balance, bypassed: u64, seen: u64) -> Option<String> {
    let calls = Some(balance.unhooked_calls).filter(|&calls| calls > 0)?;
    let percent = 100.0 * bypassed as f64 / (seen + calls) as f64;
    Some(format!(
        "About {calls} more were made unhooked, so {percent:.1}% of all (estimated)."
    ))
}

/// A number of calls, and why they stayed native.
pub fn reason(row: &Native) -> (String, String) {
    let about = if row.estimated { "~" } else { "" };
    let place = match (&row.syscall, &row.object, &row.symbol) {
        (Some(call), Some(object), Some(symbol)) => format!("after {call} at {object} {symbol}: "),
        _ => String::new(),
    };
    (
        format!("{about}{}", row.calls),
        plain(&(place + &row.reason)),
    )
}

/// The share of the calls that the module saw that was bypassed.
pub fn bypassed(bypassed: u64, seen: u64) -> String {
    let percent = 100.0 * bypassed as f64 / seen.max(1) as f64;
    format!("Bypassed {bypassed} of {seen} system calls seen ({percent:.1}%, counted).")
}

/// The calls at which a thread was kept native, if there were any.
pub fn declined(by_reason: &BTreeMap<String, u64>) -> Option<String> {
    let counts = by_reason.iter().map(|(name, count)| (&**name, *count));
    Some(format!("Kept native: {}.", counted(counts)?))
}

/// [`reason`] as a sentence.
pub fn native(row: &Native) -> String {
    let (calls, why) = reason(row);
    format!("Native: {calls}, {why}.")
}
