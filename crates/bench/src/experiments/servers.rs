//! Servers under load from a client on loopback.

use super::{Context, Experiment, no_figures, size_label};
use crate::case::{Case, Recipe};
use crate::plan::{Server, Service, Work};
use crate::runner::CONNECTIONS;
use crate::workloads::Found;

const KIB: usize = 1024;
const NOTE: &str = "50 connections on loopback. A count is of the server's instructions in steady \
                    state, with the supervisor's, and learning is what came before; \
                    a measured time is that of client and server together.";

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

fn by_size(context: &Context, series: &str, service: Service, sizes: &[usize]) -> Vec<Case> {
    let sizes = context.sweep(sizes).into_iter();
    sizes
        .map(|size| Case::new(series, size_label(size), serve(context, service, size)))
        .collect()
}

pub fn serve(context: &Context, service: Service, bytes: usize) -> Found<Recipe> {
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
    };
    let whole_rounds = |requests: u64| requests.next_multiple_of(CONNECTIONS as u64);
    // The model translates only what the server's time so far has paid for.
    let warm_up = match (context.counting, context.eager) {
        (true, true) => 2_000,
        (true, false) => 20_000,
        (false, _) => 100_000,
    };
    let warm_up = whole_rounds(warm_up / if context.quick { 2 } else { 1 });
    let requests = whole_rounds(context.operations(1_000, 200_000));
    Ok(Recipe::steady(requests, |requests| Work::Serve {
        server: server.clone(),
        warm_up,
        requests,
    }))
}
