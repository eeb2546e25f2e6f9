//! Servers under load from a client on loopback.

use std::path::PathBuf;

use underpass_model::YOUTH_INSTRUCTIONS;

use super::definition::{Context, Experiment, no_figures, size_label};
use crate::case::{Case, Recipe, Sides};
use crate::plan::{Server, Service, Work};
use crate::policy::Policy;
use crate::runner::CONNECTIONS;
use crate::workloads::Found;

const KIB: usize = 1024;
/// The model spends freely on a young server, so steady state begins a little after that.
const SETTLED_INSTRUCTIONS: u64 = (1.125 * YOUTH_INSTRUCTIONS) as u64;
const NOTE: &str = "50 connections on loopback. A count is of the server's instructions in steady \
                    state, with the daemon's, and then of the same server's once it is detached; \
                    learning is the supervisor's time up to then; \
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

/// The least requests before a count, and those in it. Dearer requests need be fewer.
fn counted_requests(policy: Policy, service: Service, bytes: usize) -> [u64; 2] {
    let requests = match (policy, service) {
        (Policy::Eager, _) => return [2_000, 1_000],
        (Policy::Model, Service::Postgres) => [18_000, 3_000],
        (Policy::Paper, Service::Postgres) => [4_000, 2_000],
        (Policy::Model, Service::Memcached) => [200_000, 20_000],
        (Policy::Model, Service::Nginx { .. }) => [120_000, 10_000],
        (Policy::Model, _) => [80_000, 20_000],
        (Policy::Paper, _) => [20_000, 10_000],
    };
    requests.map(|count| count / (1 + bytes as u64 / 8_192))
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
    Ok(load(context, server))
}

pub fn load(context: &Context, server: Server) -> Recipe {
    let (service, bytes) = (server.service, server.bytes);
    let whole = |requests| (context.quickened(requests)).next_multiple_of(CONNECTIONS as u64);
    let settles = context.policy == Policy::Model && !context.quick;
    let work = |warm_up, requests| Work::Serve {
        server: server.clone(),
        warm_up,
        warm_up_ns: u64::from(settles) * SETTLED_INSTRUCTIONS,
        requests,
    };
    if !context.counting {
        return Recipe::steady(whole(200_000), |count| work(100_000, count));
    }
    let [warm_up, requests] = counted_requests(context.policy, service, bytes).map(whole);
    Recipe::once(requests, work(warm_up, requests)).on(Sides::InOneRun)
}
