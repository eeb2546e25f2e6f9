//! Servers under load from a client on loopback.

use std::path::PathBuf;

use super::{Context, Experiment, no_figures, size_label};
use crate::case::{Case, Recipe};
use crate::plan::{Server, Service, Work};
use crate::runner::CONNECTIONS;
use crate::settings::Policy;
use crate::workloads::Found;

const KIB: usize = 1024;
const NOTE: &str = "50 connections on loopback. A count is of the server's instructions in steady \
                    state, with the supervisor's, and learning is what came before; \
                    a measured time is that of client and server together. \
                    The seccomp filter is of the kind that containers have.";

pub static REDIS: Experiment = Experiment {
    name: "redis",
    title: "Redis, by size of value",
    operation: "request",
    note: NOTE,
    cases: |context| {
        let sizes = [1, KIB, 4 * KIB, 16 * KIB];
        let mut cases = by_size(context, "GET", Service::RedisGet, &sizes);
        cases.extend(by_size(context, "SET", Service::RedisSet, &sizes));
        cases
    },
    figures: no_figures,
};

pub static NGINX: Experiment = Experiment {
    name: "nginx",
    title: "nginx, by size of file and by number of workers",
    operation: "request",
    note: NOTE,
    cases: |context| {
        let sizes = [KIB, 4 * KIB, 64 * KIB, 256 * KIB];
        let mut cases = by_size(context, "1 worker", Service::Nginx { workers: 1 }, &sizes);
        cases.extend(context.sweep(&[2, 4, 8]).into_iter().map(|workers| {
            let recipe = serve(context, Service::Nginx { workers }, 4 * KIB);
            Case::new("4 KiB", format!("{workers} workers"), recipe)
        }));
        cases
    },
    figures: no_figures,
};

pub static MEMCACHED: Experiment = Experiment {
    name: "memcached",
    title: "memcached, by size of value",
    operation: "request",
    note: NOTE,
    cases: |context| by_size(context, "get", Service::Memcached, &[64, 4 * KIB]),
    figures: no_figures,
};

pub static GO_HTTP: Experiment = Experiment {
    name: "go-http",
    title: "Go's HTTP server",
    operation: "request",
    note: NOTE,
    cases: |context| by_size(context, "GET", Service::GoHttp, &[KIB]),
    figures: no_figures,
};

pub static HAPROXY: Experiment = Experiment {
    name: "haproxy",
    title: "HAProxy, answering by itself",
    operation: "request",
    note: NOTE,
    cases: |context| by_size(context, "GET", Service::Haproxy, &[KIB]),
    figures: no_figures,
};

pub static POSTGRESQL: Experiment = Experiment {
    name: "postgresql",
    title: "PostgreSQL, selecting a row by its key",
    operation: "query",
    note: NOTE,
    cases: |context| by_size(context, "SELECT", Service::Postgres, &[64]),
    figures: no_figures,
};

/// The smallest size comes once more, under a seccomp filter.
fn by_size(context: &Context, series: &str, service: Service, sizes: &[usize]) -> Vec<Case> {
    let plain = |size| Case::new(series, size_label(size), serve(context, service, size));
    let contained = context.workloads.c("contained.c");
    let contained = contained.and_then(|it| serve_in(context, service, sizes[0], Some(it)));
    let contained = Case::new(
        format!("{series}, seccomp"),
        size_label(sizes[0]),
        contained,
    );
    let sizes = context.sweep(sizes).into_iter();
    sizes.map(plain).chain([contained]).collect()
}

pub fn serve(context: &Context, service: Service, bytes: usize) -> Found<Recipe> {
    serve_in(context, service, bytes, None)
}

/// The requests in which the model's account pays for all of a server's paths. It grows with the
/// server's time, so dearer requests need be fewer.
fn lesson_requests(service: Service, bytes: usize) -> u64 {
    match service {
        Service::Postgres => 5_000,
        Service::Memcached => 200_000,
        _ => 100_000 / (1 + bytes as u64 / 8_192),
    }
}

fn serve_in(
    context: &Context,
    service: Service,
    bytes: usize,
    container: Option<PathBuf>,
) -> Found<Recipe> {
    let workloads = context.workloads;
    let program = match service {
        Service::RedisGet | Service::RedisSet => {
            workloads.installed("redis-server", "redis-server")
        }
        Service::Memcached => workloads.installed("memcached", "memcached"),
        Service::Nginx { .. } => workloads.installed("nginx", "nginx-light"),
        Service::GoHttp => workloads.go("serve.go"),
        Service::Haproxy => workloads.installed("haproxy", "haproxy"),
        Service::Postgres => workloads.postgres(),
    };
    let server = Server {
        program: program?,
        service,
        bytes,
        container,
    };
    let work = |warm_up: u64, requests| Work::Serve {
        server: server.clone(),
        warm_up: warm_up.next_multiple_of(CONNECTIONS as u64),
        requests,
    };
    let (warm_up, requests) = match (context.counting, context.policy) {
        (false, _) => (100_000, 200_000),
        (true, Policy::Eager) => (2_000, 1_000),
        (true, _) if matches!(service, Service::Postgres) => (1_000, 4_000),
        // Even stored traces are installed only as the account pays for them.
        (true, Policy::Model) => (context.quickened(60_000), 40_000),
        (true, Policy::Paper) => (20_000, 20_000),
    };
    let requests = context
        .quickened(requests)
        .next_multiple_of(CONNECTIONS as u64);
    let learns = context.counting && context.policy == Policy::Model;
    Ok(Recipe {
        lesson: learns.then(|| work(context.quickened(lesson_requests(service, bytes)), 0)),
        ..Recipe::steady(requests, |requests| work(warm_up, requests))
    })
}
