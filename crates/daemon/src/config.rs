//! The configuration file. `docs/daemon.md` describes each key.

use std::fmt::{self, Display, Formatter};
use std::fs::File;
use std::io::{self, Read};
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use toml::Spanned;
use underpass_supervisor::TRANSITION_NS;

use crate::publication::{Code, Publication};
use crate::{Policy, Target, Tuning, builtin, guard};

pub const CONFIG_PATH: &str = "/etc/underpass/underpass.toml";
/// The limit on targets, for the file's rules and `underpass attach` together.
pub(crate) const MAX_TARGETS: usize = 512;

const VERSION: i64 = 1;
const GUARD_INTERVALS: RangeInclusive<f64> = 0.1..=3_600.0;
const MAX_BYTES: u64 = 1 << 20;
const METRICS_ADDRESS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 9877));

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {0:?}: {1}")]
    Read(PathBuf, io::Error),
    #[error("{0:?}, {1}")]
    Content(PathBuf, Mistake),
}

#[derive(Debug, thiserror::Error)]
#[error("line {line}, {key}: {message}")]
pub struct Mistake {
    line: usize,
    key: String,
    message: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub target: Target,
    pub tuning: Tuning,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub(crate) metrics: Option<SocketAddr>,
    pub(crate) guard: guard::Settings,
    pub(crate) rules: Vec<Rule>,
    pub(crate) publications: Vec<Publication>,
}

/// Read first, so that a later version is not blamed for its new keys.
#[derive(Deserialize)]
struct Versioned {
    version: Option<Spanned<i64>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    #[serde(rename = "version")]
    _version: i64,
    #[serde(default)]
    metrics: Metrics,
    #[serde(default)]
    guard: Guard,
    #[serde(default)]
    attach: Vec<Spanned<Attach>>,
    #[serde(default)]
    anycall: Vec<Spanned<Publish>>,
    #[serde(default)]
    safecall: Vec<Spanned<Publish>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, [metrics]")]
struct Metrics {
    enabled: Option<bool>,
    listen: Option<Spanned<String>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, [guard]")]
struct Guard {
    #[serde(default)]
    targets: guard::Scope,
    interval_seconds: Option<Spanned<f64>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, [[attach]]")]
struct Attach {
    unit: Option<Spanned<String>>,
    cgroup: Option<Spanned<String>>,
    #[serde(default)]
    policy: Policy,
    transition_ns: Option<Spanned<f64>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table in double brackets")]
struct Publish {
    file: Option<Spanned<PathBuf>>,
    builtin: Option<Spanned<String>>,
    name: Option<String>,
    #[serde(default)]
    users: Vec<Account>,
    #[serde(default)]
    groups: Vec<Account>,
    shared_state: Option<Spanned<bool>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a name or a number")]
enum Account {
    Name(String),
    Number(u32),
}

/// Where in the text, and what is wrong there.
type Fault = (Range<usize>, String);

fn fault<T>(at: &Spanned<T>, message: impl ToString) -> Fault {
    (at.span(), message.to_string())
}

fn deserialize<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, Fault> {
    toml::from_str(text).map_err(|error| {
        let message = match error.message() {
            "invalid type: map, expected a sequence" => "write this table with double brackets",
            other => other,
        };
        (error.span().unwrap_or_default(), message.into())
    })
}

fn rule(table: &Spanned<Attach>) -> Result<Rule, Fault> {
    let attach = table.get_ref();
    let target = match (&attach.unit, &attach.cgroup) {
        (Some(unit), None) => Target::unit(unit.get_ref()).map_err(|error| fault(unit, error)),
        (None, Some(path)) => Target::cgroup(path.get_ref()).map_err(|error| fault(path, error)),
        (Some(_), Some(path)) => Err(fault(path, "a rule has a unit or a cgroup, not both")),
        (None, None) => Err(fault(table, "the rule needs a unit or a cgroup")),
    }?;
    match &attach.transition_ns {
        Some(ns) if attach.policy != Policy::Model => Err(fault(ns, "only the model uses this")),
        Some(ns) if !TRANSITION_NS.contains(ns.get_ref()) => {
            Err(fault(ns, "expected nanoseconds, from 0 to 10^12"))
        }
        ns => Ok(Rule {
            target,
            tuning: Tuning {
                policy: attach.policy,
                transition_ns: ns.clone().map(Spanned::into_inner),
            },
        }),
    }
}

fn publication(table: &Spanned<Publish>, is_library: bool) -> Result<Publication, Fault> {
    let publish = table.get_ref();
    let only_programs = "only an anycall program has this";
    let code = match (&publish.file, &publish.builtin) {
        (_, Some(name)) if is_library => Err(fault(name, only_programs)),
        (Some(_), Some(name)) => Err(fault(name, "a rule has a file or a builtin, not both")),
        (None, None) => Err(fault(table, "the rule needs a file")),
        (Some(file), _) if file.get_ref().is_relative() => {
            Err(fault(file, "expected a path that starts with /"))
        }
        (Some(file), _) if is_library => Ok(Code::Library(file.get_ref().clone())),
        (Some(file), _) => Ok(Code::Program(file.get_ref().clone())),
        (_, Some(name)) if builtin::names().contains(&name.get_ref().as_str()) => {
            Ok(Code::Builtin(name.get_ref().clone()))
        }
        (_, Some(name)) => Err(fault(
            name,
            format!("expected one of {}", builtin::names().join(", ")),
        )),
    }?;
    let names = |accounts: &[Account]| {
        Vec::from_iter(accounts.iter().map(|account| match account {
            Account::Name(name) => name.trim().into(),
            Account::Number(number) => number.to_string(),
        }))
    };
    match &publish.shared_state {
        Some(shared) if is_library => Err(fault(shared, only_programs)),
        shared => Ok(Publication {
            code,
            name: publish.name.clone(),
            users: names(&publish.users),
            groups: names(&publish.groups),
            shared_state: shared.as_ref().is_some_and(|shared| *shared.get_ref()),
        }),
    }
}

fn interpret(text: &str) -> Result<Config, Fault> {
    match deserialize::<Versioned>(text)?.version {
        Some(version) if *version.get_ref() == VERSION => {}
        Some(other) => {
            return Err(fault(
                &other,
                format!("this program reads version {VERSION}"),
            ));
        }
        None => {
            return Err((
                0..0,
                format!("the file must start with `version = {VERSION}`"),
            ));
        }
    }
    let document: Document = deserialize(text)?;
    let mut config = Config::default();
    if let Some(listen) = &document.metrics.listen {
        let address = listen.get_ref().trim().parse();
        let advice = format!("expected an IP address and a port, such as \"{METRICS_ADDRESS}\"");
        config.metrics = Some(address.map_err(|_| fault(listen, advice))?);
    }
    config
        .metrics
        .take_if(|_| document.metrics.enabled == Some(false));
    config.guard.scope = document.guard.targets;
    if let Some(seconds) = &document.guard.interval_seconds {
        if !GUARD_INTERVALS.contains(seconds.get_ref()) {
            return Err(fault(seconds, "expected seconds, from 0.1 to 3600"));
        }
        config.guard.interval = Duration::from_secs_f64(*seconds.get_ref());
    }
    for table in &document.attach {
        let rule = rule(table)?;
        if config.rules.iter().any(|other| other.target == rule.target) {
            return Err(fault(table, format!("{} has a rule already", rule.target)));
        } else if config.rules.len() == MAX_TARGETS {
            return Err(fault(
                table,
                format!("at most {MAX_TARGETS} rules are allowed"),
            ));
        }
        config.rules.push(rule);
    }
    for (tables, is_library) in [(&document.anycall, false), (&document.safecall, true)] {
        for table in tables {
            config.publications.push(publication(table, is_library)?);
        }
    }
    Ok(config)
}

/// Names the line at `offset`, and the key or table to which it belongs.
fn mistake(bytes: &[u8], offset: usize, message: String) -> Mistake {
    let line = bytes
        .iter()
        .take(offset)
        .filter(|&&byte| byte == b'\n')
        .count()
        + 1;
    let text = String::from_utf8_lossy(bytes);
    let lines = Vec::from_iter(text.lines().take(line).map(str::trim));
    // The rest of an array belongs to the key that opened it.
    let continues = |line: &&&str| {
        line.is_empty()
            || line.starts_with(['"', '\'', ']', '#'])
            || (line.ends_with(',') && !line.contains('='))
    };
    let owner = lines.iter().rev().find(|line| !continues(line));
    let key = owner.and_then(|line| line.split(['=', ' ', '\t', '#', ':']).next());
    let key = String::from_iter(key.unwrap_or("version").chars().take(64));
    Mistake { line, key, message }
}

fn parse(bytes: &[u8]) -> Result<Config, Mistake> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let text = str::from_utf8(bytes)
        .map_err(|error| mistake(bytes, error.valid_up_to(), "save the file as UTF-8".into()))?;
    interpret(text).map_err(|(span, message)| mistake(bytes, span.start, message))
}

impl Config {
    /// Reads the file at `path`. Without one it reads the usual file, which need not exist.
    pub fn find(path: Option<&Path>) -> Result<Self, Error> {
        Self::default().reload(path)
    }

    /// Like [`Self::find`], but keeps these rules if the usual file is missing, since unloading a
    /// library would lose its data.
    pub(crate) fn reload(self, path: Option<&Path>) -> Result<Self, Error> {
        match Self::read(path.unwrap_or(Path::new(CONFIG_PATH))) {
            Err(Error::Read(_, error))
                if path.is_none() && error.kind() == io::ErrorKind::NotFound =>
            {
                Ok(self)
            }
            read => read,
        }
    }

    pub fn read(path: &Path) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        let read =
            File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        match read {
            Ok(size) if size as u64 > MAX_BYTES => Err(io::Error::other("it is larger than 1 MiB")),
            other => other,
        }
        .map_err(|error| Error::Read(path.into(), error))?;
        parse(&bytes).map_err(|mistake| Error::Content(path.into(), mistake))
    }
}

impl Display for Config {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        for Rule { target, tuning } in &self.rules {
            write!(out, "{target} with policy {}; ", tuning.policy)?;
        }
        for publication in &self.publications {
            write!(out, "{}; ", publication.code)?;
        }
        match self.metrics {
            Some(address) => write!(out, "metrics on {address}"),
            None => write!(out, "no metrics"),
        }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            metrics: Some(METRICS_ADDRESS),
            guard: guard::Settings::default(),
            rules: Vec::new(),
            publications: Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(bytes: &[u8]) -> Result<Config, Mistake> {
        builtin::register(&["anycall-du"], |_| None);
        super::parse(bytes)
    }

    const SAMPLE: &str = r#"version = 1
[metrics]
listen = "[::1]:9000"

[[attach]]
unit = "redis-server"
transition_ns = 400

[[attach]]
cgroup = "/jobs"
policy = "paper"

[[anycall]]
builtin = "anycall-du"
users = [
    "backup",
    1000,
]

[[safecall]]
file = "/kv.safe"
"#;

    #[test]
    fn a_file_from_windows_or_with_trailing_spaces_reads_as_a_clean_one() {
        let clean = parse(SAMPLE.as_bytes()).unwrap();
        assert_eq!(clean.metrics, "[::1]:9000".parse().ok());
        assert_eq!(
            clean.rules[0].target,
            Target::Unit("redis-server.service".into())
        );
        assert_eq!(clean.rules[0].tuning.transition_ns, Some(400.0));
        assert_eq!(clean.rules[1].tuning.policy, Policy::Paper);
        assert_eq!(clean.publications[0].users, ["backup", "1000"]);
        assert_eq!(clean.publications[1].code, Code::Library("/kv.safe".into()));
        let dirty = format!("\u{feff}{}", SAMPLE.replace('\n', " \t\r\n"));
        assert_eq!(parse(dirty.as_bytes()).unwrap(), clean);
    }

    #[test]
    fn the_packaged_file_attaches_nothing() {
        let packaged = include_bytes!("../../../packaging/underpass.toml");
        assert_eq!(parse(packaged).unwrap(), Config::default());
    }

    #[test]
    fn metrics_can_be_turned_off() {
        let config = parse(b"version = 1\nmetrics.enabled = false").unwrap();
        assert_eq!(config.metrics, None);
    }

    #[test]
    fn a_mistake_names_its_line_and_key() {
        let edits = [
            (
                "version = 1",
                "version = 2\nnew = 1",
                "line 1, version: this program reads",
            ),
            (
                "version = 1",
                "# nothing",
                "line 1, version: the file must start",
            ),
            ("[metrics]", "[metric]", "line 2, [metric]: unknown field"),
            (
                "[::1]:9000",
                "9000",
                "line 3, listen: expected an IP address",
            ),
            ("unit =", "units =", "line 6, units: unknown field `units`"),
            (
                "\"redis-server\"",
                "redis",
                "line 6, unit: string values must be quoted",
            ),
            (
                "redis-server",
                "redis *",
                "line 6, unit: \"redis *\" is not the name",
            ),
            (
                "unit = \"redis-server\"",
                "",
                "line 5, [[attach]]: the rule needs",
            ),
            ("400", "nan", "line 7, transition_ns: expected nanoseconds"),
            ("400", "\"400\"", "line 7, transition_ns: invalid type"),
            ("400", "1\nunit = \"b\"", "line 8, unit: duplicate key"),
            (
                "cgroup = \"/jobs\"",
                "unit = \"redis-server\"",
                "line 9, [[attach]]: unit redis",
            ),
            (
                "/jobs",
                "../jobs",
                "line 10, cgroup: \"../jobs\" is not the path",
            ),
            ("paper", "fast", "line 11, policy: unknown variant `fast`"),
            (
                "anycall-du",
                "du",
                "line 14, builtin: expected one of anycall-du",
            ),
            ("1000", "-1", "line 15, users: expected a name or a number"),
            (
                "/kv.safe",
                "kv.safe",
                "line 21, file: expected a path that starts",
            ),
            (
                "file =",
                "builtin =",
                "line 21, builtin: only an anycall program",
            ),
        ];
        for (old, new, expected) in edits {
            for ending in ["\n", "\r\n"] {
                let text = SAMPLE.replace(old, new).replace('\n', ending);
                let message = parse(text.as_bytes()).unwrap_err().to_string();
                assert!(message.starts_with(expected), "{message}");
            }
        }
        let single = parse(b"version = 1\n[attach]\nunit = \"a\"").unwrap_err();
        assert!(
            single.to_string().starts_with("line 2, [attach]: write"),
            "{single}"
        );
        let latin = parse(b"version = 1\nunit = \"\xe9\"").unwrap_err();
        assert_eq!(latin.to_string(), "line 2, unit: save the file as UTF-8");
    }

    #[test]
    fn endless_and_deep_files_are_refused() {
        let error = Config::read(Path::new("/dev/zero")).unwrap_err();
        assert!(error.to_string().ends_with("larger than 1 MiB"));
        assert!(parse(format!("a = {}", "[".repeat(500_000)).as_bytes()).is_err());
    }
}
