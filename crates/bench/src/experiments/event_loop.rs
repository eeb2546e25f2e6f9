//! The SDK's server for memcached's protocol, with its loop run in four ways.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::definition::{Context, Experiment, size_label};
use super::servers;
use crate::case::{Case, Recipe};
use crate::plan::{Server, Service};
use crate::render::on_or_off;
use crate::report::{Figure, Outcome, Row, Source};
use crate::workloads::{Found, Unavailable};

const PLAIN: &str = "plain";
const ANYCALL: &str = "anycall";
const URING: &str = "io_uring";
const VALUE_BYTES: usize = 64;
const LOOP_SOURCE: &str = "sdk/anycall/examples/memcached/loop.c";
const MOST_ENTRIES: f64 = 0.05;

pub static EVENT_LOOP: Experiment = Experiment {
    name: "anycall-server",
    title: "AnyCall: an event loop that serves memcached's protocol",
    operation: "request",
    note: "Gets of 64 bytes on 50 connections over loopback. A count is of the server's instructions \
           in steady state. \"Accelerated\" is bypass on each loop, and matters only for the plain one.",
    cases: |context| {
        let case = |engine| Case::new(engine, size_label(VALUE_BYTES), serve(context, engine));
        [PLAIN, ANYCALL, URING].map(case).into()
    },
    figures,
};

fn serve(context: &Context, engine: &str) -> Found<Recipe> {
    let workloads = context.workloads;
    let program = workloads.with_libanycall_and("event_loop.c", &["-luring"])?;
    let choice = match engine {
        ANYCALL => workloads.bpf(LOOP_SOURCE)?,
        other => other.into(),
    };
    // The runner gives a server only memcached's options, so a script adds the choice of loop.
    let script = workloads.folder().join(format!("event-loop-{engine}"));
    let (program, choice) = (program.display(), choice.display());
    fs::write(
        &script,
        format!("#!/bin/sh\nexec '{program}' '{choice}' \"$@\"\n"),
    )
    .and_then(|()| fs::set_permissions(&script, Permissions::from_mode(0o755)))
    .map_err(|_| Unavailable::Needs("room for a script in the temporary folder"))?;
    let server = Server {
        program: script,
        service: Service::Memcached,
        bytes: VALUE_BYTES,
        container: None,
    };
    Ok(servers::load(context, server))
}

fn figures(rows: &[Row]) -> Vec<Figure> {
    let mut figures = Vec::new();
    for row in rows {
        let Outcome::Counted {
            operations,
            calls: Some(calls),
            ..
        } = row.outcome
        else {
            continue;
        };
        let isolation = on_or_off(row.isolation);
        let name = |what| format!("{what} {}, isolation {isolation}", row.series);
        let entries = calls.calls as f64 / operations as f64;
        figures.push(Figure {
            at_most: (row.series == ANYCALL).then_some(MOST_ENTRIES),
            ..Figure::new(name("entries of"), entries, "a request", Source::Counted)
        });
        let is_baseline = |it: &&Row| it.series == PLAIN && it.isolation == row.isolation;
        let plain = rows
            .iter()
            .find(is_baseline)
            .filter(|_| row.series != PLAIN);
        let plain = plain.and_then(|it| it.outcome.modelled_native());
        figures.extend(
            plain
                .zip(row.outcome.modelled_native())
                .map(|(plain, ours)| {
                    let gain = (plain / ours - 1.0) * 100.0;
                    Figure::new(name("gain of"), gain, "%", Source::Modelled)
                }),
        );
    }
    figures
}
