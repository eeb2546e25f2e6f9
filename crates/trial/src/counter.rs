//! A Prometheus counter of the service's own, as the measure of its work.

use std::io::{self, Read};

const PATIENCE_SECONDS: u64 = 5;
const MAX_PAGE_BYTES: u64 = 32 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{0:?} is not a counter's name, such as requests_total or requests_total{{code=\"200\"}}"
    )]
    BadName(String),
    #[error("cannot read the metrics at {0:?}: {1}")]
    Unreadable(String, io::Error),
    #[error("the metrics at {0:?} have no counter {1}")]
    Missing(String, String),
    #[error("the counter {0} fell from {1} to {2}: it was reset, or it is no counter")]
    Reset(String, f64, f64),
}

pub struct Counter {
    url: String,
    selector: String,
    latest: f64,
}

/// A series as it is written: its name, and each of its labels as `name="value"`.
struct Series<'a> {
    name: &'a str,
    labels: Vec<&'a str>,
}

/// Parses the series at the start of `line`, and returns it with the text after it.
fn parse(line: &str) -> Option<(Series<'_>, &str)> {
    let is_name = |it: char| it.is_ascii_alphanumeric() || it == '_' || it == ':';
    let (name, rest) = line.split_at(line.find(|it| !is_name(it)).unwrap_or(line.len()));
    let mut series = Series {
        name: Some(name).filter(|name| !name.is_empty())?,
        labels: Vec::new(),
    };
    let Some(mut rest) = rest.trim_start().strip_prefix('{') else {
        return Some((series, rest));
    };
    loop {
        rest = rest.trim_start_matches([' ', ',']);
        if let Some(after) = rest.strip_prefix('}') {
            return Some((series, after));
        }
        let (value, mut is_escaped) = (rest.find('"')? + 1, false);
        let length = rest[value..].find(|it| {
            let ends = it == '"' && !is_escaped;
            is_escaped = it == '\\' && !is_escaped;
            ends
        })?;
        let (label, after) = rest.split_at(value + length + 1);
        series.labels.push(label);
        rest = after;
    }
}

/// The sum of the page's series that have the selector's name and labels, if there are any.
fn total(page: &str, selector: &str) -> Option<f64> {
    let (wanted, _) = parse(selector)?;
    let value = |line: &str| {
        let (series, rest) = parse(line.trim_start())?;
        let has_labels = wanted.labels.iter().all(|it| series.labels.contains(it));
        (series.name == wanted.name && has_labels).then_some(())?;
        let value: f64 = rest.split_whitespace().next()?.parse().ok()?;
        value.is_finite().then_some(value)
    };
    page.lines().filter_map(value).reduce(|sum, one| sum + one)
}

fn fetch(url: &str) -> io::Result<String> {
    let request = minreq::get(url).with_timeout(PATIENCE_SECONDS);
    let response = request.with_follow_redirects(false).send_lazy();
    let response = response.map_err(io::Error::other)?;
    match response.status_code {
        200 => io::read_to_string(Read::take(response, MAX_PAGE_BYTES)),
        status => Err(io::Error::other(format!(
            "the answer has the status {status}"
        ))),
    }
}

impl Counter {
    /// Reads it once, so that a mistake shows before anything is attached.
    pub fn open(url: &str, selector: &str) -> Result<Self, Error> {
        let selector = selector.trim();
        if !matches!(parse(selector), Some((_, ""))) {
            return Err(Error::BadName(selector.into()));
        }
        let mut counter = Self {
            url: url.trim().into(),
            selector: selector.into(),
            latest: f64::MIN,
        };
        counter.read().map(|_| counter)
    }

    pub fn name(&self) -> &str {
        &self.selector
    }

    pub fn read(&mut self) -> Result<f64, Error> {
        let (url, selector) = (self.url.clone(), self.selector.clone());
        let page = fetch(&url).map_err(|error| Error::Unreadable(url.clone(), error))?;
        match total(&page, &selector) {
            None => Err(Error::Missing(url, selector)),
            Some(now) if now < self.latest => Err(Error::Reset(selector, self.latest, now)),
            Some(now) => {
                self.latest = now;
                Ok(now)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: &str = r#"# HELP hits_total 1000
hits_total{code="200",path="/a \"} 5"} 3 1700000000
hits_total{code="500"} 4e1
hits_total_created 9
 bare 7
"#;

    #[test]
    fn a_selector_sums_the_series_that_have_its_labels() {
        assert_eq!(total(PAGE, "hits_total"), Some(43.0));
        assert_eq!(total(PAGE, r#"hits_total{code="200"}"#), Some(3.0));
        assert_eq!(total(&PAGE.replace('\n', "\r\n"), "bare"), Some(7.0));
        assert_eq!(total(PAGE, r#"hits_total{code="404"}"#), None);
        assert_eq!(total(PAGE, "hits"), None);
    }

    #[test]
    fn a_malformed_selector_is_refused_before_any_request() {
        for selector in ["", "a{", "a{b}", "a b", r#"a{b="c"#] {
            assert!(
                matches!(Counter::open("", selector), Err(Error::BadName(_))),
                "{selector}"
            );
        }
    }
}
