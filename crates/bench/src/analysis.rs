//! Turns the samples of a case into its outcome.

use underpass_harness::Figures;

use crate::case::{Recipe, Role, Sides};
use crate::model::Assumption;
use crate::plan::{Answer, Sample, Work};
use crate::report::{Calls, Outcome, Slowdown};
use crate::runner;
use crate::statistics::Interval;

/// What the guest's clock means.
#[derive(Clone, Copy)]
pub enum Clock {
    Wall,
    /// There is no model if the transition could not be counted.
    Instructions(Option<Assumption>),
}

pub fn outcome(recipe: &Recipe, answers: &[(Role, Answer)], clock: Clock) -> Outcome {
    let sides =
        side(recipe, answers, false).and_then(|native| Ok((native, side(recipe, answers, true)?)));
    let outcome = sides.and_then(|(native, accelerated)| {
        let outcome = match (&recipe.work, clock) {
            (Work::Footprint(_), _) => resident(&accelerated),
            (_, Clock::Wall) => measured(recipe, &native, &accelerated),
            (_, Clock::Instructions(model)) => counted(recipe, &native, &accelerated, model),
        };
        outcome.ok_or_else(|| "the operations took no longer than the warm-up alone".to_owned())
    });
    outcome.unwrap_or_else(|reason| Outcome::Failed { reason })
}

pub fn slowdown(figures: Result<Figures, runner::Error>) -> Outcome {
    match figures {
        Ok(figures) if figures.paths.is_empty() => Outcome::Failed {
            reason: "none of its paths could be timed".into(),
        },
        Ok(figures) => Outcome::Slowdown(Slowdown {
            paths: figures.paths.len(),
            left_out: figures.left_out,
            translated: figures.slowdown(|path| path.translated),
            naive: figures.slowdown(|path| path.naive),
            unmasked: figures.slowdown(|path| path.unmasked),
            boundary: figures.boundary(),
            translate_ms_per_1000: figures.translate_ns_per_1000 / 1e6,
        }),
        Err(error) => Outcome::Failed {
            reason: error.to_string(),
        },
    }
}

/// One sample for each round, less the idle run before it.
fn side(
    recipe: &Recipe,
    answers: &[(Role, Answer)],
    accelerated: bool,
) -> Result<Vec<Sample>, String> {
    // A timer outside the supervisor has its time already, and the eager policy only measures traces.
    let adds_supervisor = recipe.idle.is_some() && recipe.sides != Sides::BothEager;
    let cpu_ns =
        |sample: &Sample| sample.cpu_ns + u64::from(adds_supervisor) * sample.supervisor_ns;
    let mut samples = Vec::new();
    let mut idle = Sample::default();
    let has_both = recipe.sides == Sides::InOneRun;
    for (role, answer) in answers
        .iter()
        .filter(|(role, _)| role.accelerated == accelerated || has_both)
    {
        let name = if role.accelerated {
            "accelerated"
        } else {
            "native"
        };
        let mut sample = answer
            .clone()
            .map_err(|reason| format!("{name} run: {reason}"))?;
        let native_cpu_ns = sample.native_cpu_ns.filter(|_| !accelerated);
        sample.cpu_ns = native_cpu_ns.unwrap_or(sample.cpu_ns);
        if role.idle {
            idle = sample;
            continue;
        }
        let calls = sample.calls.saturating_sub(idle.calls);
        samples.push(Sample {
            elapsed_ns: sample.elapsed_ns.saturating_sub(idle.elapsed_ns),
            cpu_ns: cpu_ns(&sample).saturating_sub(cpu_ns(&idle)),
            calls,
            net_saved_ns: sample.net_saved_ns - idle.net_saved_ns,
            // The two warm-ups need not have gone quite alike.
            bypassed: sample.bypassed.saturating_sub(idle.bypassed).min(calls),
            ..sample
        });
    }
    Ok(samples)
}

/// The mean over the rounds.
fn calls(samples: &[Sample]) -> Option<Calls> {
    let mean = |of: fn(&Sample) -> u64| {
        samples
            .iter()
            .map(of)
            .sum::<u64>()
            .checked_div(samples.len() as u64)
    };
    Some(Calls {
        calls: mean(|sample| sample.calls)?,
        bypassed: mean(|sample| sample.bypassed)?,
        supervisor_ns: mean(|sample| sample.supervisor_ns)?,
        net_saved_ns: samples
            .iter()
            .map(|sample| sample.net_saved_ns)
            .sum::<i64>()
            / samples.len() as i64,
    })
}

fn per_operation(
    recipe: &Recipe,
    samples: &[Sample],
    cost: fn(&Sample) -> u64,
) -> Option<Vec<f64>> {
    let share = |cost: u64| (cost > 0).then(|| cost as f64 / recipe.operations as f64);
    samples.iter().map(cost).map(share).collect()
}

fn resident(samples: &[Sample]) -> Option<Outcome> {
    Some(Outcome::Resident {
        bytes: samples.iter().map(|sample| sample.resident_bytes).max()?,
        calls: calls(samples)?,
    })
}

fn measured(recipe: &Recipe, native: &[Sample], accelerated: &[Sample]) -> Option<Outcome> {
    let times = |samples| per_operation(recipe, samples, |sample| sample.elapsed_ns);
    let (native_ns, accelerated_ns) = (times(native)?, times(accelerated)?);
    Some(Outcome::Measured {
        operations: recipe.operations,
        calls: calls(accelerated),
        native_ns: Interval::of(&native_ns)?,
        accelerated_ns: Interval::of(&accelerated_ns),
        gain_percent: Interval::of_gain(&native_ns, &accelerated_ns),
    })
}

fn counted(
    recipe: &Recipe,
    native: &[Sample],
    accelerated: &[Sample],
    model: Option<Assumption>,
) -> Option<Outcome> {
    // The clock skips ahead while the guest is idle, and CPU time does not.
    let cost: fn(&Sample) -> u64 = match recipe.whole_machine {
        true => |sample| sample.elapsed_ns,
        false => |sample| sample.cpu_ns,
    };
    let native_instructions = *per_operation(recipe, native, cost)?.first()?;
    let (accelerated_instructions, calls) = match recipe.sides {
        Sides::NativeAndEntries => (
            None,
            calls(accelerated).map(|calls| Calls {
                bypassed: 0,
                ..calls
            }),
        ),
        _ => (
            per_operation(recipe, accelerated, cost)?.first().copied(),
            calls(accelerated),
        ),
    };
    let operations = recipe.operations as f64;
    let cycles =
        || Some(model?.cycles(native_instructions * operations, calls?.calls) / operations);
    let gain = || {
        let totals = [native_instructions, accelerated_instructions?].map(|each| each * operations);
        Some(model?.gain_percent(totals, calls?))
    };
    Some(Outcome::Counted {
        operations: recipe.operations,
        calls,
        native_instructions,
        accelerated_instructions,
        modelled_native_cycles: cycles(),
        modelled_gain_percent: gain(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(accelerated: bool, idle: bool, ns: u64, calls: u64) -> (Role, Answer) {
        let sample = Sample {
            elapsed_ns: 7 * ns,
            cpu_ns: ns,
            calls,
            bypassed: calls / 2,
            ..Sample::default()
        };
        (Role { accelerated, idle }, Ok(sample))
    }

    fn recipe() -> Recipe {
        Recipe::steady(10, |_| Work::Timed(Vec::new()))
    }

    #[test]
    fn a_count_leaves_out_the_warm_up_and_idle_time() {
        let answers = [
            answer(false, true, 1000, 0),
            answer(false, false, 4000, 0),
            answer(true, true, 9000, 100),
            answer(true, false, 11_000, 120),
        ];
        let expected = Outcome::Counted {
            operations: 10,
            calls: Some(Calls {
                calls: 20,
                bypassed: 10,
                ..Calls::default()
            }),
            native_instructions: 300.0,
            accelerated_instructions: Some(200.0),
            modelled_native_cycles: None,
            modelled_gain_percent: None,
        };
        assert_eq!(
            outcome(&recipe(), &answers, Clock::Instructions(None)),
            expected
        );
    }

    #[test]
    fn a_rivals_entries_are_charged_their_transitions() {
        let model = Assumption {
            isolation: true,
            transition_cycles: 1000.0,
            origin: "",
            transition_instructions: 200.0,
        };
        let recipe = Recipe::once(10, Work::Timed(Vec::new())).on(Sides::NativeAndEntries);
        let answers = [answer(false, false, 4000, 0), answer(true, false, 9000, 2)];
        let outcome = outcome(&recipe, &answers, Clock::Instructions(Some(model)));
        assert_eq!(outcome.modelled_native(), Some(560.0));
        assert_eq!((outcome.accelerated(), outcome.gain()), (None, None));
    }

    #[test]
    fn one_run_can_give_both_sides() {
        let recipe = Recipe::once(10, Work::Timed(Vec::new())).on(Sides::InOneRun);
        let mut answers = [answer(true, false, 3000, 20)];
        answers[0].1.as_mut().unwrap().native_cpu_ns = Some(4000);
        let outcome = outcome(&recipe, &answers, Clock::Instructions(None));
        assert_eq!(
            (outcome.native(), outcome.accelerated()),
            (Some(400.0), Some(300.0))
        );
    }

    #[test]
    fn one_failed_run_fails_the_case() {
        let mut answers = [answer(false, false, 4000, 0), answer(true, false, 1, 1)];
        answers[1].1 = Err("no module".into());
        let reason = "accelerated run: no module".into();
        assert_eq!(
            outcome(&recipe(), &answers, Clock::Wall),
            Outcome::Failed { reason }
        );
    }
}
