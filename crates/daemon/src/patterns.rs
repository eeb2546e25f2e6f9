//! Rules whose cgroup has a `*`. Each cgroup that matches is a target of its own.

use underpass_target::Target;

use crate::config::{MAX_TARGETS, Rule};

pub fn has_any(rules: &[Rule]) -> bool {
    rules.iter().any(|rule| rule.target.is_pattern())
}

/// The rules with each pattern replaced by its matches. A cgroup's own rule wins, and then the first.
pub fn expand(rules: &[Rule]) -> Vec<Rule> {
    let (patterns, mut expanded): (Vec<_>, Vec<_>) =
        (rules.iter().cloned()).partition(|rule| rule.target.is_pattern());
    for Rule { target, tuning } in patterns {
        for target in Target::matches(&target) {
            if expanded.len() < MAX_TARGETS && expanded.iter().all(|rule| rule.target != target) {
                expanded.push(Rule { target, tuning });
            }
        }
    }
    expanded
}
