//! The JSON of `underpass run --report`, declared afresh so that a renamed field fails a test.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Debug, Deserialize)]
pub struct Report {
    pub schema: u32,
    pub accelerated: bool,
    pub reason: Option<String>,
    pub syscalls: u64,
    pub bypassed: u64,
    pub first_bypassed: Option<u64>,
    pub invalidations: u64,
    pub exits: BTreeMap<String, u64>,
    pub declined: BTreeMap<String, u64>,
    #[serde(default, deserialize_with = "zero_if_null")]
    pub net_saved_ns: f64,
    #[serde(default, deserialize_with = "zero_if_null")]
    pub supervisor_ns: f64,
    pub unhooked_calls: u64,
    pub native: Vec<Native>,
    pub sites: Vec<Site>,
}

fn zero_if_null<'a, D: serde::Deserializer<'a>>(text: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(text)?.unwrap_or(0.0))
}

#[derive(Debug, Deserialize)]
pub struct Native {
    pub reason: String,
    pub calls: u64,
}

#[derive(Debug, Deserialize)]
pub struct Site {
    pub object: Option<String>,
    pub symbol: Option<String>,
    pub syscall: String,
    pub state: String,
    pub reason: Option<String>,
    pub bypassed: u64,
    pub warm: bool,
    pub stops: Vec<String>,
}

/// Each assertion returns the report, so that they chain.
impl Report {
    #[track_caller]
    pub fn assert(&self, holds: bool, expected: &str) -> &Self {
        let one_line_a_site = || format!("{self:?}").replace("Site {", "\n    {");
        assert!(holds, "expected {expected} in {}", one_line_a_site());
        self
    }

    #[track_caller]
    pub fn bypassed_at_least(&self, calls: u64) -> &Self {
        self.assert(self.bypassed >= calls, &format!("{calls} calls bypassed"))
    }

    #[track_caller]
    pub fn bypassed_percent(&self, percent: u64) -> &Self {
        let holds = self.bypassed > 0 && self.bypassed * 100 >= self.syscalls * percent;
        self.assert(holds, &format!("{percent}% of the calls bypassed"))
    }

    #[track_caller]
    pub fn exited(&self, kind: &str, times: u64) -> &Self {
        let holds = self.exits.get(kind).is_some_and(|&count| count >= times);
        self.assert(holds, &format!("{times} exits for {kind}"))
    }

    #[track_caller]
    pub fn declined(&self, reason: &str, calls: u64) -> &Self {
        let holds = self.declined.get(reason).is_some_and(|&n| n >= calls);
        self.assert(holds, &format!("{calls} calls declined for {reason}"))
    }

    #[track_caller]
    pub fn invalidated(&self) -> &Self {
        self.assert(self.invalidations > 0, "an invalidation")
    }

    /// Some site was declined, or had a path ended, for a reason that contains `word`.
    #[track_caller]
    pub fn stopped_by(&self, word: &str) -> &Self {
        let sites = self.sites.iter();
        let mut reasons = sites.flat_map(|site| site.stops.iter().chain(&site.reason));
        let holds = reasons.any(|reason| reason.contains(word));
        self.assert(holds, &format!("a path stopped by {word:?}"))
    }

    /// Each probe (tests/common/probe.h) ran in a trace from end to end, unless it is `excused`.
    #[track_caller]
    pub fn translated_probes_but(&self, excused: &[&str]) -> &Self {
        let probes = self.sites.iter().filter_map(|site| {
            let (name, _) = site
                .symbol
                .as_ref()?
                .strip_prefix("probe_")?
                .split_once('+')?;
            Some((name, site.bypassed))
        });
        let probes: Vec<_> = probes.filter(|(name, _)| !excused.contains(name)).collect();
        let holds = !probes.is_empty() && probes.iter().all(|&(_, bypassed)| bypassed > 0);
        self.assert(holds, &format!("every probe translated but {excused:?}"))
    }

    /// Translated code issued `calls` of the system call `name`.
    #[track_caller]
    pub fn bypassed_call(&self, name: &str, calls: u64) -> &Self {
        let sites = self.sites.iter().filter(|site| site.syscall == name);
        let holds = sites.map(|site| site.bypassed).sum::<u64>() >= calls;
        self.assert(holds, &format!("{calls} calls of {name} bypassed"))
    }
}
