//! Reads find's command line: some paths, and then an expression.

use std::ffi::{OsStr, OsString};
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::time::SystemTime;

use nix::unistd::User;

use super::entry::look_at;
use super::expression::{Expression, NS_PER_SECOND, Pattern, Test, modified_ns};
use super::permissions::Permissions;
use crate::error::describe;

const MAX_NESTING: usize = 200;
const DAY_NS: i128 = 86_400 * NS_PER_SECOND;
const MINUTE_NS: i128 = 60 * NS_PER_SECOND;

type Parsed<T = Expression> = Result<T, String>;

pub struct Query {
    pub(super) paths: Vec<OsString>,
    pub(super) expression: Expression,
    pub(super) min_depth: u64,
    pub(super) max_depth: u64,
    pub(super) one_device: bool,
    pub(super) needs_status: bool,
    pub(super) probes_folders: bool,
    pub(super) prunes: bool,
}

struct Parser<'a> {
    words: &'a [OsString],
    query: Query,
    prints: bool,
    now_ns: i128,
}

/// A leading `+` or `-`, and the rest, which has to start as a number does.
fn signed(text: &str) -> Option<(&str, &str)> {
    let (sign, rest) = text.split_at(text.starts_with(['+', '-']).into());
    (rest.starts_with(|it: char| it.is_ascii_digit() || it == '.')).then_some((sign, rest))
}

fn size(text: &str) -> Option<Test> {
    let (sign, rest) = signed(text)?;
    let digits = rest.trim_end_matches(char::is_alphabetic);
    let units = [
        ("", 512),
        ("b", 512),
        ("c", 1),
        ("w", 2),
        ("k", 1 << 10),
        ("M", 1 << 20),
        ("G", 1 << 30),
    ];
    let (_, unit) = units.into_iter().find(|it| it.0 == &rest[digits.len()..])?;
    let count = i128::from(digits.parse::<u64>().ok()?);
    let range = match sign {
        "+" => count + 1..=i128::MAX,
        "-" => 0..=count - 1,
        _ => count..=count,
    };
    Some(Test::Size(unit, range))
}

/// The times that are more than, less than, or within one unit of a number of units before `origin`.
fn times(text: &str, origin: i128, unit: i128) -> Option<RangeInclusive<i128>> {
    let (sign, count) = signed(text)?;
    let count = count.parse::<f64>().ok().filter(|&it| it < 1e18)?;
    let time = origin - count as i128 * unit - (count.fract() * unit as f64) as i128;
    Some(match sign {
        "+" => i128::MIN..=time - 1,
        "-" => time + 1..=i128::MAX,
        _ => time + 1..=time + unit,
    })
}

fn kinds(text: &str) -> Option<Expression> {
    use libc::{S_IFBLK, S_IFCHR, S_IFDIR, S_IFIFO, S_IFLNK, S_IFREG, S_IFSOCK};
    let all = [
        S_IFBLK, S_IFCHR, S_IFDIR, S_IFIFO, S_IFREG, S_IFLNK, S_IFSOCK,
    ];
    let kind = |letter: &str| Some(all["bcdpfls".find(letter).filter(|_| letter.len() == 1)?]);
    text.split(',')
        .map(kind)
        .collect::<Option<_>>()
        .map(Expression::Kinds)
}

fn user(text: &str) -> Option<Test> {
    let named = User::from_name(text)
        .ok()
        .flatten()
        .map(|it| it.uid.as_raw());
    named.or(text.parse().ok()).map(Test::User)
}

fn newer(path: &OsStr) -> Parsed<Test> {
    let status = look_at(path.as_bytes(), false);
    let status = status.map_err(|error| format!("{path:?}: {}", describe(&error.into())))?;
    Ok(Test::Modified(modified_ns(&status) + 1..=i128::MAX))
}

impl Parser<'_> {
    fn is_at(&self, choices: &[&str]) -> bool {
        (self.words.first()).is_some_and(|word| choices.iter().any(|it| word == it))
    }

    fn skip(&mut self, choices: &[&str]) -> bool {
        self.is_at(choices) && self.words.split_off_first().is_some()
    }

    fn alternatives(&mut self, nesting: usize) -> Parsed {
        let mut parts = vec![self.sequence(nesting)?];
        while self.skip(&["-o", "-or"]) {
            parts.push(self.sequence(nesting)?);
        }
        Ok(if parts.len() == 1 {
            parts.remove(0)
        } else {
            Expression::Any(parts)
        })
    }

    fn sequence(&mut self, nesting: usize) -> Parsed {
        let mut parts = vec![self.term(nesting)?];
        while !self.words.is_empty() && !self.is_at(&["-o", "-or", ")"]) {
            self.skip(&["-a", "-and"]);
            parts.push(self.term(nesting)?);
        }
        Ok(if parts.len() == 1 {
            parts.remove(0)
        } else {
            Expression::All(parts)
        })
    }

    fn term(&mut self, nesting: usize) -> Parsed {
        if nesting > MAX_NESTING {
            return Err(format!(
                "the expression is nested more than {MAX_NESTING} deep"
            ));
        }
        let word = (self.words.split_off_first())
            .ok_or("the expression ends where a test should follow")?;
        let query = &mut self.query;
        Ok(match word.to_str().unwrap_or_default() {
            "!" | "-not" => Expression::Not(self.term(nesting + 1)?.into()),
            "(" => {
                let inner = self.alternatives(nesting + 1)?;
                self.skip(&[")"])
                    .then_some(inner)
                    .ok_or("a \"(\" has no \")\"")?
            }
            ")" | "-o" | "-or" | "-a" | "-and" => {
                return Err(format!("{word:?} stands where a test should"));
            }
            name @ ("-print" | "-print0") => {
                self.prints = true;
                Expression::Print(if name == "-print" { b'\n' } else { 0 })
            }
            "-prune" => {
                query.prunes = true;
                Expression::Prune
            }
            "-empty" => {
                (query.needs_status, query.probes_folders) = (true, true);
                Expression::Empty
            }
            "-xdev" => {
                query.one_device = true;
                Expression::All(Vec::new())
            }
            name @ ("-name" | "-iname" | "-path" | "-type" | "-maxdepth" | "-mindepth"
            | "-size" | "-mtime" | "-mmin" | "-newer" | "-user" | "-perm") => {
                let argument =
                    (self.words.split_off_first()).ok_or(format!("{name} needs an argument"))?;
                let expression = self.with_argument(name, argument)?;
                expression.ok_or(format!("{argument:?} is no argument for {name}"))?
            }
            _ if word.as_bytes().starts_with(b"-") || word == "," => {
                return Err(format!("{word:?} is not supported; see --help"));
            }
            _ => {
                return Err(format!(
                    "the path {word:?} has to come before the expression"
                ));
            }
        })
    }

    /// `None` if the argument is malformed.
    fn with_argument(&mut self, name: &str, argument: &OsStr) -> Parsed<Option<Expression>> {
        let (text, bytes) = (argument.to_str().unwrap_or_default(), argument.as_bytes());
        let depth = |place: &mut u64| {
            *place = text.parse().ok().filter(|_| !text.starts_with('+'))?;
            Some(Expression::All(Vec::new()))
        };
        let test = match name {
            "-name" | "-iname" => {
                return Ok(Some(Expression::Name(Pattern::new(
                    bytes,
                    name == "-iname",
                ))));
            }
            "-path" => return Ok(Some(Expression::Path(Pattern::new(bytes, false)))),
            "-type" => return Ok(kinds(text)),
            "-maxdepth" => return Ok(depth(&mut self.query.max_depth)),
            "-mindepth" => return Ok(depth(&mut self.query.min_depth)),
            "-size" => size(text),
            "-mtime" => {
                // An age is rounded down to whole days.
                let back = if text.starts_with('-') {
                    NS_PER_SECOND
                } else {
                    DAY_NS
                };
                times(text, self.now_ns - back, DAY_NS).map(Test::Modified)
            }
            "-mmin" => times(text, self.now_ns, MINUTE_NS).map(Test::Modified),
            "-newer" => Some(newer(argument)?),
            "-user" => Some(user(text).ok_or(format!("there is no user {argument:?}"))?),
            _ => Permissions::parse(text).map(Test::Permissions),
        };
        self.query.needs_status = true;
        Ok(test.map(Expression::Status))
    }
}

impl Query {
    /// The error says what is wrong with the words.
    pub fn parse(words: &[OsString]) -> Parsed<Self> {
        let starts_expression =
            |word: &OsString| matches!(word.as_bytes(), [b'-', _, ..] | b"!" | b"(");
        let (paths, words) = words.split_at(
            words
                .iter()
                .position(starts_expression)
                .unwrap_or(words.len()),
        );
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let query = Self {
            paths: if paths.is_empty() {
                vec![".".into()]
            } else {
                paths.into()
            },
            expression: Expression::Print(b'\n'),
            min_depth: 0,
            max_depth: u64::MAX,
            one_device: false,
            needs_status: false,
            probes_folders: false,
            prunes: false,
        };
        if words.is_empty() {
            return Ok(query);
        }
        let mut parser = Parser {
            words,
            query,
            prints: false,
            now_ns: now.as_nanos() as i128,
        };
        let written = parser.alternatives(0)?;
        if !parser.words.is_empty() {
            return Err("a \")\" has no \"(\"".into());
        }
        let expression = match parser.prints {
            true => written,
            false => Expression::All(vec![written, Expression::Print(b'\n')]),
        };
        Ok(Self {
            expression,
            ..parser.query
        })
    }
}
