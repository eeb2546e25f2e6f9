//! How many calls a thread made while it was not traced.
//!
//! The kernel counts only reads and writes. Tracing shows the mix of calls, but not their pace.

use underpass_model::Costs;

use crate::census::Tally;

/// Fewer traced reads and writes than this are too few to scale by.
const MIN_IO_CALLS: f64 = 10.0;

/// The undisturbed calls for each traced one, and whether that comes from a kernel counter.
///
/// `paths_ns` is the modelled time of the paths after all the traced calls, and `user_share` the
/// part of the program's CPU time that it spends in its own code.
pub fn factor(tally: &Tally, paths_ns: f64, user_share: f64, costs: &Costs) -> (f64, bool) {
    let Tally { free, traced, .. } = tally;
    let calls = f64::from(tally.calls.values().sum::<u32>());
    let own_code_ns = paths_ns + tally.long_gaps_ns;
    let transitions_ns = calls * costs.transition_ns;
    let is_busy = free.cpu_ns + free.queued_ns > free.wall_ns / 2.0;

    let (factor, counted) = if traced.io_calls >= MIN_IO_CALLS {
        (free.io_calls / traced.io_calls, true)
    } else if is_busy {
        // Timer ticks see about half of a transition as user time.
        let by_user_time = free.cpu_ns * user_share / (own_code_ns + transitions_ns / 2.0).max(1.0);
        // Tracing only adds CPU time, so this one is too low if anything.
        let by_cpu_time = free.cpu_ns / traced.cpu_ns.max(1.0);
        (by_user_time.max(by_cpu_time), false)
    } else {
        // It waits most of the time, so something else sets its pace.
        (free.wall_ns / traced.wall_ns, false)
    };
    // The program may have been in another phase. Whatever it did had to fit in its CPU time.
    (factor.min(free.cpu_ns / transitions_ns.max(1.0)), counted)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::census::SiteKey;
    use crate::counters::Usage;

    const COSTS: Costs = Costs {
        transition_ns: 100.0,
        instruction_ns: 1.0,
        slowdown: 1.25,
    };

    /// 100 traced calls in 2 ms, after 100 ms without tracing.
    fn tally(cpu_ns: f64, [free_io, traced_io]: [f64; 2]) -> Tally {
        let usage = |wall_ns, cpu_ns, io_calls| Usage {
            wall_ns,
            cpu_ns,
            io_calls,
            ..Usage::default()
        };
        Tally {
            free: usage(1e8, cpu_ns, free_io),
            traced: usage(2e6, 1e6, traced_io),
            calls: [(
                SiteKey {
                    address: 1,
                    call: 0,
                },
                100,
            )]
            .into(),
            long_gaps_ns: 0.0,
        }
    }

    #[test]
    fn reads_and_writes_set_the_scale() {
        assert_eq!(
            factor(&tally(1e8, [50_000.0, 25.0]), 0.0, 0.5, &COSTS),
            (2000.0, true)
        );
    }

    #[test]
    fn without_them_a_busy_thread_is_judged_by_its_user_time() {
        assert_eq!(
            factor(&tally(1e8, [0.0; 2]), 5000.0, 0.25, &COSTS),
            (2500.0, false)
        );
    }

    #[test]
    fn a_waiting_thread_keeps_its_traced_pace() {
        assert_eq!(
            factor(&tally(1e7, [0.0; 2]), 5000.0, 0.25, &COSTS),
            (50.0, false)
        );
    }

    #[test]
    fn no_more_calls_are_credited_than_fit() {
        assert_eq!(
            factor(&tally(1e8, [1e9, 10.0]), 0.0, 0.5, &COSTS).0,
            10_000.0
        );
    }
}
