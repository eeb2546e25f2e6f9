//! One row of an experiment, and the runs that it takes.

use std::ffi::OsString;

use crate::plan::{Fixture, Run, Storage, Work};
use crate::workloads::Found;

pub struct Case {
    /// Cases of one series share a line in a plot.
    pub series: String,
    pub point: String,
    pub recipe: Found<Recipe>,
}

impl Case {
    pub fn new(series: impl ToString, point: impl ToString, recipe: Found<Recipe>) -> Self {
        Self {
            series: series.to_string(),
            point: point.to_string(),
            recipe,
        }
    }
}

/// Which runs are made, and how they are accelerated.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sides {
    /// Native, and under the chosen policy.
    Both,
    /// Native, and under `underpass run` with no options.
    BothAsShipped,
    /// Native, and under `--eager`.
    BothEager,
    /// For a rival technique, which is not accelerated.
    Native,
    /// The same, with an accelerated run that serves only to count the entries to the kernel.
    NativeAndEntries,
    Accelerated,
    /// One run under the chosen policy, which goes on natively.
    InOneRun,
}

pub struct Recipe {
    pub operations: u64,
    pub work: Work,
    /// The same without the operations. Subtracting it takes start-up and warm-up out.
    pub idle: Option<Work>,
    pub place: Storage,
    pub fixtures: Vec<Fixture>,
    pub sides: Sides,
    /// Count all that the guest runs meanwhile, kernel threads included.
    pub whole_machine: bool,
    /// An accelerated run starts warm from this many before it.
    pub earlier_runs: u32,
}

/// What a run contributes to its case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Role {
    pub accelerated: bool,
    pub idle: bool,
}

impl Recipe {
    pub fn once(operations: u64, work: Work) -> Self {
        Self {
            operations,
            work,
            idle: None,
            place: Storage::Memory,
            fixtures: Vec::new(),
            sides: Sides::Both,
            whole_machine: false,
            earlier_runs: 0,
        }
    }

    /// `work` gives the work for a number of operations after the warm-up.
    pub fn steady(operations: u64, work: impl Fn(u64) -> Work) -> Self {
        Self {
            idle: Some(work(0)),
            ..Self::once(operations, work(operations))
        }
    }

    /// For a program whose last arguments are the counts that `workload.h` describes.
    pub fn workload(command: Vec<OsString>, warm_up: u64, operations: u64) -> Self {
        Self::steady(operations, |count| {
            let counts = [warm_up, count].map(|count| count.to_string().into());
            Work::Timed([&command[..], &counts].concat())
        })
    }

    pub fn reading(mut self, fixture: Fixture) -> Self {
        self.fixtures.push(fixture);
        self
    }

    pub fn on(self, sides: Sides) -> Self {
        Self { sides, ..self }
    }

    pub fn at(self, place: Storage) -> Self {
        Self { place, ..self }
    }

    /// The sides alternate, and take turns to go first, so that drift falls on both alike.
    pub fn runs(&self, rounds: u32, policy: &[String]) -> Vec<(Role, Run)> {
        let options = match self.sides {
            Sides::BothAsShipped => &[],
            Sides::BothEager => &["--eager".to_owned()][..],
            _ => policy,
        };
        let mut sides = match self.sides {
            Sides::Native => vec![false],
            Sides::Accelerated | Sides::InOneRun => vec![true],
            _ => vec![false, true],
        };
        let mut runs = Vec::new();
        for _ in 0..rounds {
            for &accelerated in &sides {
                let idle = self.idle.iter().map(|work| (true, work));
                for (idle, work) in idle.chain([(false, &self.work)]) {
                    let run = Run {
                        work: work.clone(),
                        place: self.place,
                        fixtures: self.fixtures.clone(),
                        accelerate: accelerated.then(|| options.to_vec()),
                        earlier_runs: if accelerated { self.earlier_runs } else { 0 },
                    };
                    runs.push((Role { accelerated, idle }, run));
                }
            }
            sides.reverse();
        }
        runs
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sides_take_turns_to_go_first() {
        let runs = Recipe::once(1, Work::Timed(Vec::new())).runs(3, &[]);
        let side = |(_, run): &(Role, Run)| if run.accelerate.is_some() { 'B' } else { 'A' };
        assert_eq!(runs.iter().map(side).collect::<String>(), "ABBAAB");
    }
}
