//! Reads a guest's kernel log.

/// How the kernel's reports of its own faults begin.
const REPORT_STARTS: [&str; 11] = [
    "BUG:",
    "WARNING:",
    "Oops",
    "Kernel panic",
    "kernel BUG at",
    "general protection fault",
    "watchdog: BUG:",
    "UBSAN:",
    "INFO: task ",
    "rcu: INFO:",
    "Initramfs unpacking failed",
];

/// A kernel log that is safe to print: the guest cannot steer a terminal through it.
pub struct Log(pub String);

impl Log {
    pub fn new(raw: &[u8]) -> Self {
        let mut text = String::new();
        for character in String::from_utf8_lossy(raw).replace("\r\n", "\n").chars() {
            if character.is_control() && !matches!(character, '\n' | '\t') {
                text.extend(character.escape_default());
            } else {
                text.push(character);
            }
        }
        Self(text)
    }

    /// The first line in which the kernel reports a fault of its own.
    pub fn first_report(&self) -> Option<&str> {
        self.0
            .lines()
            .map(message)
            .find(|message| REPORT_STARTS.iter().any(|start| message.starts_with(start)))
    }
}

/// A line without its bracketed time and caller.
fn message(mut line: &str) -> &str {
    while let Some((_, rest)) = line.strip_prefix('[').and_then(|line| line.split_once(']')) {
        line = rest;
    }
    line.trim_start()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn faults_are_reported() {
        for report in [
            "WARNING: CPU: 0 PID: 1 at mm/gup.c:1",
            "WARNING: possible circular locking dependency detected",
            "BUG: KASAN: slab-out-of-bounds in f",
            "BUG: sleeping function called from invalid context",
            "watchdog: BUG: soft lockup - CPU#0 stuck for 22s!",
            "rcu: INFO: rcu_preempt self-detected stall on CPU",
            "Oops: invalid opcode: 0000 [#1]",
        ] {
            let log = Log::new(format!("[ 1.0] fine\r\n[ 2.0][  T1] {report}\r\n").as_bytes());
            assert_eq!(log.first_report(), Some(report));
        }
    }

    #[test]
    fn notices_are_not_faults() {
        let log = Log::new(
            b"[ 0.1] RETBleed: WARNING: Spectre v2 mitigation leaves CPU vulnerable\n\
              [ 2.0] underpass: loading out-of-tree module taints kernel.\n\
              [ 3.0] traps: a[9] general protection fault ip:1 sp:2\n",
        );
        assert_eq!(log.first_report(), None);
    }

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(Log::new(b"a\x1b[2J\rb\tc\r\n").0, "a\\u{1b}[2J\\rb\tc\n");
    }
}
