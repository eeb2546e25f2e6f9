//! The catalogue of experiments.

mod anycall;
mod commands;
mod constants;
mod definition;
mod event_loop;
mod packets;
mod programs;
mod reads;
mod runtimes;
mod safecall;
mod servers;
mod targets;
mod translation;

pub use definition::{Context, Experiment};
pub use programs::own_command;
pub use targets::null_call;

impl Experiment {
    /// Whether it runs in the harness on this machine's CPU, with no module.
    pub(crate) fn in_ring_3(&self) -> bool {
        std::ptr::eq(self, &translation::TRANSLATION)
    }
}

pub static EXPERIMENTS: [&Experiment; 27] = [
    &targets::CHAIN,
    &targets::COLD,
    &targets::FOOTPRINT,
    &targets::THREADS,
    &constants::CONSTANTS,
    &commands::COMMANDS,
    &translation::TRANSLATION,
    &reads::TMPFS,
    &reads::URING,
    &reads::COMPUTE,
    &reads::NVME,
    &servers::REDIS,
    &servers::NGINX,
    &servers::MEMCACHED,
    &servers::GO_HTTP,
    &servers::HAPROXY,
    &servers::POSTGRESQL,
    &packets::PACKETS,
    &programs::PROGRAMS,
    &safecall::CALLS,
    &safecall::CACHE,
    &anycall::GETPID,
    &anycall::VECTOR,
    &anycall::MAGIC_SEARCH,
    &anycall::DISK_USAGE,
    &event_loop::EVENT_LOOP,
    &runtimes::RUNTIMES,
];
