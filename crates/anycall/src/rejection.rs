//! Finds the verifier's reason, and the line of source that it concerns, in its log.

use std::fmt;

use crate::lines::{Lines, SourceLine};

const MAX_REASON_LINES: usize = 3;

/// After its reason, Linux 7.3 explains at length, with excerpts that look like the log itself.
const ESSAY: &str = "Verification failed: ";

/// Lines that are the verifier's bookkeeping.
const NOISE: [&str; 8] = [
    ";",
    " ",
    "processed ",
    "verification time",
    "stack depth",
    "cur state",
    "old state",
    "from ",
];

const NO_MAPPING: &str = "the mapping has failed, or has ended already";

const HINTS: [(&str, &str); 13] = [
    ("pointer from scalar", "check the pointer for NULL first"),
    (
        "variable-offset",
        "the access may fall outside its array; read with anycall_peek(), or use a __user buffer",
    ),
    ("up_anycall_mapping", NO_MAPPING),
    ("up_anycall_unmap expects", NO_MAPPING),
    (
        "back-edge",
        "Linux 6.1 refuses some plain loops; unroll it, or use anycall_loop()",
    ),
    ("_or_null", "check the pointer for NULL first"),
    (
        "access 'scalar'",
        "the pointer may be NULL, or unmapped already, or a __user one that must be copied or mapped",
    ),
    (
        "Unreleased reference",
        "every way out must call anycall_unmap()",
    ),
    (
        "invalid access to memory",
        "the access may fall outside the arguments or the mapping",
    ),
    (
        "unbounded",
        "compare the index or size with a constant first",
    ),
    ("is too large", "use anycall_loop() for a long loop"),
    ("too complex", "use anycall_loop() for a long loop"),
    (
        "infinite loop",
        "use anycall_loop() for a loop with no bound",
    ),
];

#[derive(Debug)]
pub struct Rejection {
    pub reason: String,
    pub source_line: Option<SourceLine>,
    /// All that the verifier said.
    pub log: String,
}

impl std::error::Error for Rejection {}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(SourceLine { file, line, .. }) = &self.source_line {
            write!(f, "{file}:{line}: ")?;
        }
        write!(f, "the verifier rejected the program: {}", self.reason)?;
        if let Some(source) = self.source_line.iter().find(|it| !it.text.is_empty()) {
            write!(f, "\n    {}", source.text)?;
        }
        match HINTS.iter().find(|(sign, _)| self.reason.contains(sign)) {
            Some((_, hint)) => write!(f, "\n{hint}"),
            None => Ok(()),
        }
    }
}

/// The number of the instruction that a line of the log shows, or whose state it shows.
fn instruction(line: &str) -> Option<usize> {
    line.split_once(": ")?.0.parse().ok()
}

impl Rejection {
    /// None if the log gives no reason.
    pub(crate) fn from_log(log: String, lines: &Lines) -> Option<Self> {
        let all = log.lines().take_while(|line| !line.starts_with(ESSAY));
        let all: Vec<_> = all.collect();
        let last = all.iter().rposition(|line| instruction(line).is_some());
        let ending = all[last.map_or(0, |last| last + 1)..].iter().copied();
        let is_noise = |line: &str| line.is_empty() || NOISE.iter().any(|it| line.starts_with(it));
        let reasons: Vec<_> = ending.filter(|line| !is_noise(line)).collect();
        let reason = reasons[reasons.len().saturating_sub(MAX_REASON_LINES)..].join("; ");

        // A leak is found at the exit, but made where the reference was taken.
        let taken_at = reason.split_once("alloc_insn=").and_then(|(_, rest)| {
            let number = rest.split(|it: char| !it.is_ascii_digit()).next()?;
            let shown = format!("{number}: (");
            all.iter().rposition(|line| line.starts_with(&shown))
        });
        let source_line = all[..taken_at.unwrap_or(all.len())]
            .iter()
            .rev()
            // A complaint about the flow of control numbers its lines instead.
            .filter_map(|line| {
                line.strip_prefix("; ")
                    .or_else(|| Some(line.split_once(": ")?.1))
            })
            // Linux 6.12 adds a place of its own.
            .find_map(|label| {
                lines
                    .get(label)
                    .or_else(|| lines.get(label.rsplit_once(" @ ")?.0))
            })
            .cloned();
        (!reason.is_empty()).then_some(Self {
            reason,
            source_line,
            log,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn explain(log: &str) -> Option<String> {
        let line = |line, text: &str| SourceLine {
            file: "a.c".into(),
            line,
            text: text.into(),
        };
        let lines = [
            line(3, "p = map();"),
            line(5, "*p = 4;"),
            line(7, "*p = 4;"),
        ];
        let lines = lines.map(|line| (line.to_string(), line)).into();
        Some(Rejection::from_log(log.into(), &lines)?.to_string())
    }

    #[test]
    fn the_last_line_is_blamed_in_either_kernels_log() {
        for suffix in ["", " @ a.c:7"] {
            let log = format!(
                "; a.c:5: *p = 4;\n8: (63) *(u32 *)(r0 +0) = r1\n; a.c:7: *p = 4;{suffix}\n; \n\
                 12: (63) *(u32 *)(r6 +0) = r1\nR6 is bad\nprocessed 13 insns (limit 1000000)\n"
            );
            let expected = "a.c:7: the verifier rejected the program: R6 is bad\n    *p = 4;";
            assert_eq!(explain(&log).unwrap(), expected);
        }
    }

    #[test]
    fn a_leak_is_blamed_on_the_mapping() {
        let log = "; a.c:3: p = map();\n4: (85) call up_anycall_map\n; a.c:5: *p = 4;\n\
                   41: (95) exit\nUnreleased reference id=2 alloc_insn=4\n";
        let text = explain(log).unwrap();
        assert!(text.starts_with("a.c:3: ") && text.ends_with("anycall_unmap()"));
    }

    #[test]
    fn a_refused_loop_has_its_line() {
        let text = explain("153: a.c:5: *p = 4;\nback-edge from insn 153 to 154\n").unwrap();
        assert!(text.starts_with("a.c:5: ") && text.ends_with("anycall_loop()"));
    }

    #[test]
    fn the_explanation_of_a_new_kernel_is_no_reason() {
        let log = "; a.c:5: *p = 4;\n8: (63) *(u32 *)(r0 +0) = r1\nR0 is bad\n\n\
                   Verification failed: Memory Safety\n\nAt:\n  3 | a.c:3: p = map();\n";
        let expected = "a.c:5: the verifier rejected the program: R0 is bad\n    *p = 4;";
        assert_eq!(explain(log).unwrap(), expected);
    }

    #[test]
    fn statistics_are_no_reason() {
        assert_eq!(explain("processed 0 insns (limit 1000000)\n"), None);
    }
}
