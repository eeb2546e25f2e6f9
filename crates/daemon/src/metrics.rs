//! The status, for Prometheus. Any local user can read it, so it names no process.

use prometheus::{CounterVec, GaugeVec, Opts, Registry, Result, TextEncoder};
use underpass_symbols::plain;

use crate::statistic::Metric;
use crate::statistic::Value::{ByReason, One};
use crate::status::{Kubernetes, Status, Totals};

/// The state of the daemon as a whole, in the form of metrics.
const OF_DAEMON: [Metric<Status>; 7] = [
    Metric {
        name: "published_failing",
        help: "Rules for programs and libraries that are not in force.",
        value: One(|status| how_many(&status.published, |one| one.error.is_some())),
    },
    Metric {
        name: "module_up",
        help: "Whether the module is loaded and of the daemon's version.",
        value: One(|status| Some(status.module.error.is_none().into())),
    },
    Metric {
        name: "off",
        help: "Whether `underpass off` is in force.",
        value: One(|status| Some(status.module.off.into())),
    },
    Metric {
        name: "config_valid",
        help: "Whether the latest reload took the file.",
        value: One(|status| Some(status.config_error.is_none().into())),
    },
    Metric {
        name: "targets_waiting",
        help: "Targets that are not followed, for whatever reason.",
        value: One(|status| how_many(&status.targets, |one| one.waiting.is_some())),
    },
    Metric {
        name: "arena_used_bytes",
        help: "Memory that traces fill.",
        value: One(|status| Some(status.module.arena_used as f64)),
    },
    Metric {
        name: "arena_size_bytes",
        help: "Memory for traces.",
        value: One(|status| Some(status.module.arena_size as f64)),
    },
];

fn how_many<T>(all: &[T], counts: fn(&&T) -> bool) -> Option<f64> {
    Some(all.iter().filter(counts).count() as f64)
}

/// Each has the values of its labels.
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

/// Registers `metric` with its samples for each of `sources`, which come with their labels' values.
fn collect<T>(
    registry: &Registry,
    metric: &Metric<T>,
    labels: &[&str],
    sources: &[(Vec<String>, &T)],
) -> Result<()> {
    let mut samples = Samples::new();
    for (values, source) in sources {
        match metric.value {
            One(value) => samples.extend(value(source).map(|value| (values.clone(), value))),
            ByReason(counts) => {
                samples.extend(counts(source).into_iter().map(|(reason, count)| {
                    (
                        [&values[..], &[reason.replace(' ', "_")]].concat(),
                        count as f64,
                    )
                }))
            }
        }
    }
    let mut labels = labels.to_vec();
    labels.extend(matches!(metric.value, ByReason(_)).then_some("reason"));
    register(registry, metric.name, metric.help, &labels, samples)
}

const TARGET_LABELS: [&str; 5] = ["kind", "target", "namespace", "pod", "container"];

/// The values of [`TARGET_LABELS`].
fn labels(kind: &str, name: &str, kubernetes: Option<Kubernetes>) -> Vec<String> {
    let it = kubernetes.unwrap_or_default();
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
    for metric in &OF_DAEMON {
        collect(&registry, metric, &[], &[(Vec::new(), status)])?;
    }

    let (mut targets, mut pids) = (Vec::new(), status.past_pids.clone());
    for target in &status.targets {
        match &target.totals {
            Some(totals) if target.kind == "pid" => pids += totals,
            Some(totals) => targets.push((
                labels(&target.kind, &target.name, target.kubernetes.clone()),
                totals,
            )),
            None => {}
        }
    }
    targets.push((labels("pid", "all", None), &pids));
    for metric in Totals::METRICS {
        collect(&registry, metric, &TARGET_LABELS, &targets)?;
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
