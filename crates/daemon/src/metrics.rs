//! The status, for Prometheus. Any local user can read it, so it names no process.

use prometheus::{CounterVec, GaugeVec, Opts, Registry, Result, TextEncoder};
use underpass_symbols::plain;

use crate::status::{Kubernetes, Status, Totals};

/// A name, its help, and its value. A name that ends in `_total` is a counter's.
type Metric<T> = (&'static str, &'static str, fn(&T) -> Option<f64>);

const OF_DAEMON: [Metric<Status>; 7] = [
    (
        "published_failing",
        "Rules for programs and libraries that are not in force.",
        |status| {
            Some(
                status
                    .published
                    .iter()
                    .filter(|one| one.error.is_some())
                    .count() as f64,
            )
        },
    ),
    (
        "module_up",
        "Whether the module is loaded and of the daemon's version.",
        |status| Some(status.module.error.is_none().into()),
    ),
    ("off", "Whether `underpass off` is in force.", |status| {
        Some(status.module.off.into())
    }),
    (
        "config_valid",
        "Whether the latest reload took the file.",
        |status| Some(status.config_error.is_none().into()),
    ),
    (
        "targets_waiting",
        "Targets that are not followed, for whatever reason.",
        |status| {
            Some(
                status
                    .targets
                    .iter()
                    .filter(|target| target.waiting.is_some())
                    .count() as f64,
            )
        },
    ),
    ("arena_used_bytes", "Memory that traces fill.", |status| {
        Some(status.module.arena_used as f64)
    }),
    ("arena_size_bytes", "Memory for traces.", |status| {
        Some(status.module.arena_size as f64)
    }),
];

const OF_TARGET: [Metric<Totals>; 13] = [
    ("threads", "Threads that are followed.", |totals| {
        Some(totals.threads as f64)
    }),
    (
        "syscalls_total",
        "System calls that the module saw.",
        |totals| Some(totals.syscalls as f64),
    ),
    (
        "bypassed_total",
        "System calls that translated code issued.",
        |totals| Some(totals.bypassed as f64),
    ),
    (
        "invalidations_total",
        "Times that a process lost its traces to a change of its code.",
        |totals| Some(totals.invalidations as f64),
    ),
    (
        "withdrawals_total",
        "Traces that were withdrawn.",
        |totals| Some(totals.withdrawals as f64),
    ),
    (
        "warm_sites_total",
        "Sites that got their trace from a stored profile.",
        |totals| Some(totals.warm_sites as f64),
    ),
    (
        "modelled_saved_seconds",
        "CPU time that traces saved, by the cost model, before the other costs.",
        |totals| totals.saved_ns.map(|ns| ns / 1e9),
    ),
    (
        "net_saved_seconds",
        "CPU time saved, by the cost model, with every cost charged. It may be negative.",
        |totals| totals.balance.net_saved_ns.map(|ns| ns / 1e9),
    ),
    (
        "supervisor_seconds_total",
        "The daemon's CPU time for the target.",
        |totals| totals.balance.supervisor_ns.map(|ns| ns / 1e9),
    ),
    (
        "modelled_gain_ratio",
        "The gain in work for each CPU second since the target was attached, by the cost model.",
        |totals| Some(totals.modelled_gain_percent? / 100.0),
    ),
    (
        "measured_gain_ratio",
        "The gain in work for each CPU second, as the guard has lately measured it.",
        |totals| Some(totals.measured_gain?.percent / 100.0),
    ),
    (
        "measured_gain_low_ratio",
        "The low end of the measured gain's 95% interval.",
        |totals| Some(totals.measured_gain?.interval[0] / 100.0),
    ),
    (
        "measured_gain_high_ratio",
        "The high end of the measured gain's 95% interval.",
        |totals| Some(totals.measured_gain?.interval[1] / 100.0),
    ),
];

type Samples = Vec<(Vec<String>, f64)>;

fn register(
    registry: &Registry,
    name: &str,
    help: &str,
    labels: &[&str],
    samples: Samples,
) -> Result<()> {
    let options = Opts::new(name, help).namespace("underpass");
    if name.ends_with("_total") {
        let counters = CounterVec::new(options, labels)?;
        for (labels, value) in samples {
            counters
                .get_metric_with_label_values(&labels)?
                .inc_by(value);
        }
        registry.register(Box::new(counters))
    } else {
        let gauges = GaugeVec::new(options, labels)?;
        for (labels, value) in samples {
            gauges.get_metric_with_label_values(&labels)?.add(value);
        }
        registry.register(Box::new(gauges))
    }
}

const TARGET_LABELS: [&str; 5] = ["kind", "target", "namespace", "pod", "container"];

/// All pid targets have the same labels, and so add up.
fn labels(kind: &str, name: &str, kubernetes: Option<Kubernetes>) -> Vec<String> {
    let (name, it) = (
        if kind == "pid" { "all" } else { name },
        kubernetes.unwrap_or_default(),
    );
    [kind, name, &it.namespace, &it.pod, &it.container]
        .map(plain)
        .into()
}

pub fn render(status: &Status) -> Result<String> {
    let registry = Registry::new();
    let version = vec![(vec![status.version.clone()], 1.0)];
    register(
        &registry,
        "build_info",
        "The daemon's version.",
        &["version"],
        version,
    )?;
    for (name, help, value) in OF_DAEMON {
        let samples = value(status).map(|value| (Vec::new(), value));
        register(&registry, name, help, &[], Vec::from_iter(samples))?;
    }

    let targets = status.targets.iter().filter_map(|target| {
        // Each pid target has a gain of its own, and those cannot be added up.
        let totals = target.totals.clone()?;
        let totals = match target.kind == "pid" {
            true => Totals {
                modelled_gain_percent: None,
                measured_gain: None,
                ..totals
            },
            false => totals,
        };
        Some((
            labels(&target.kind, &target.name, target.kubernetes.clone()),
            totals,
        ))
    });
    let past_pids = (labels("pid", "", None), status.past_pids.clone());
    let targets = Vec::from_iter(targets.chain([past_pids]));
    for (name, help, value) in OF_TARGET {
        let samples = targets
            .iter()
            .filter_map(|(labels, totals)| Some((labels.clone(), value(totals)?)));
        register(&registry, name, help, &TARGET_LABELS, samples.collect())?;
    }

    let (mut exits, mut declined, mut native) = (Samples::new(), Samples::new(), Samples::new());
    for (labels, totals) in &targets {
        let sample = |reason: &str, count: u64| {
            (
                [&labels[..], &[reason.replace(' ', "_")]].concat(),
                count as f64,
            )
        };
        exits.extend(
            totals
                .exits
                .named()
                .map(|(reason, count)| sample(reason, count)),
        );
        native.extend(
            totals
                .balance
                .native
                .iter()
                .map(|row| sample(&row.kind, row.calls)),
        );
        declined.extend(
            totals
                .declined
                .iter()
                .map(|(reason, &count)| sample(reason, count)),
        );
    }
    for (name, help, samples) in [
        (
            "exits_total",
            "Runs of a trace that left for user space.",
            exits,
        ),
        (
            "declined_total",
            "Calls at which a thread was kept native.",
            declined,
        ),
        (
            "native_calls",
            "Calls that came from user space. The unhooked ones are estimated.",
            native,
        ),
    ] {
        register(
            &registry,
            name,
            help,
            &[&TARGET_LABELS[..], &["reason"]].concat(),
            samples,
        )?;
    }
    // To Prometheus an empty label is none, and only the targets in pods have all five.
    let mut families = registry.gather();
    for metric in families.iter_mut().flat_map(|family| family.mut_metric()) {
        let mut labels = metric.take_label();
        labels.retain(|label| !label.value().is_empty());
        metric.set_label(labels);
    }
    TextEncoder::new().encode_to_string(&families)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::status::{Source, Target};

    #[test]
    fn pids_add_up_unnamed_and_a_name_stays_in_its_label() {
        let totals = |bypassed| Totals {
            bypassed,
            ..Totals::default()
        };
        let target = |kind: &str, name: &str, bypassed| Target {
            kind: kind.into(),
            name: name.into(),
            kubernetes: None,
            policy: crate::Policy::Model,
            source: Source::Command,
            waiting: None,
            stale: false,
            totals: Some(totals(bypassed)),
            processes: Vec::new(),
        };
        let status = Status {
            targets: vec![
                target("pid", "4711", 1),
                target("pid", "4712", 2),
                target("cgroup", "/\"} 1\nevil{\x1b", 8),
            ],
            past_pids: totals(4),
            ..Status::default()
        };
        let text = render(&status).unwrap();
        let bypassed = text
            .lines()
            .filter(|line| line.starts_with("underpass_bypassed"));
        assert_eq!(
            Vec::from_iter(bypassed),
            [
                r#"underpass_bypassed_total{kind="cgroup",target="/\"} 1\\nevil{\\u{1b}"} 8"#,
                r#"underpass_bypassed_total{kind="pid",target="all"} 7"#
            ]
        );
        assert!(!text.contains("471"));
    }
}
