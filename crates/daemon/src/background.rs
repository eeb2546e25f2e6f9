//! A thread that owns some state, runs jobs on it in turn, and reports on it when asked.

use std::io;
use std::sync::{Arc, mpsc};

use crate::isolated::{Thread, Wait};
use crate::latest::Latest;

type Job<S> = Box<dyn FnOnce(&mut S) + Send>;

pub struct Background<S, R> {
    thread: Thread,
    jobs: mpsc::Sender<Job<S>>,
    describe: fn(&S) -> R,
    pub report: Arc<Latest<R>>,
}

impl<S: Send + 'static, R: Clone + Default + Send + 'static> Background<S, R> {
    pub fn start(name: &str, mut state: S, describe: fn(&S) -> R) -> io::Result<Self> {
        let (jobs, queue) = mpsc::channel::<Job<S>>();
        let work = move || queue.into_iter().for_each(|job| job(&mut state));
        Ok(Self {
            thread: Thread::spawn(name, work)?,
            jobs,
            describe,
            report: Arc::default(),
        })
    }

    pub fn run(&self, job: impl FnOnce(&mut S) + Send + 'static) {
        // If the thread has panicked, its report is never fresh again.
        let _ = self.jobs.send(Box::new(job));
    }

    /// Asks for a new report, which follows the jobs that are queued.
    pub fn refresh(&self) -> Wait<'_> {
        if self.report.ask() {
            let (report, describe) = (Arc::clone(&self.report), self.describe);
            self.run(move |state| report.answer(describe(state)));
        }
        self.thread.until(|| self.report.is_fresh())
    }
}
