//! Shows on standard error which run is under way, and notices when the user has had enough.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use underpass_symbols::plain;

use crate::Error;

pub struct Progress {
    bar: ProgressBar,
    /// One for each run, in order.
    labels: Vec<String>,
    interrupted: Arc<AtomicBool>,
}

impl Progress {
    pub fn new(labels: Vec<String>) -> Self {
        let interrupted = Arc::default();
        for signal in [SIGINT, SIGTERM] {
            // The first signal lets the scratch files be removed, and a second ends us at once.
            flag::register_conditional_default(signal, Arc::clone(&interrupted))
                .and_then(|_| flag::register(signal, Arc::clone(&interrupted)))
                .expect("these signals can be caught");
        }
        let style = ProgressStyle::with_template("{elapsed:>4} {bar:24} {pos}/{len} {wide_msg}");
        let bar = ProgressBar::new(labels.len() as u64)
            .with_style(style.expect("the template is valid"))
            .with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_secs(1));
        let progress = Self {
            bar,
            labels,
            interrupted,
        };
        progress.announce();
        progress
    }

    pub fn advance(&self) {
        self.bar.inc(1);
        self.announce();
    }

    pub fn check(&self) -> Result<(), Error> {
        match self.interrupted.load(Ordering::Relaxed) {
            true => Err(Error::Interrupted),
            false => Ok(()),
        }
    }

    fn announce(&self) {
        let done = self.bar.position() as usize;
        let label = self.labels.get(done).map(|label| plain(label));
        let Some(label) = label.filter(|label| *label != self.bar.message()) else {
            return;
        };
        if self.bar.is_hidden() {
            let _ = writeln!(io::stderr(), "[{}/{}] {label}", done + 1, self.labels.len());
        }
        self.bar.set_message(label);
    }
}
