//! Draws one screen.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout};
use ratatui::style::Style;
use ratatui::text::Line;
use ratatui::widgets::{Cell, Paragraph, Row as TableRow, Table, TableState, Wrap};

use super::rows::Row;

const COLUMNS: [(&str, u16); 7] = [
    ("BYPASSED", 8),
    ("TARGET", 6),
    ("UNSUP", 5),
    ("FAULT", 5),
    ("SIGNL", 5),
    ("BUDGT", 5),
    ("GAIN", 6),
];
const LEGEND: &str =
    "Each second: calls bypassed, exits by reason, and gain in % of a CPU (modelled)";
const KEYS: &str = "up, down: choose   s: sites   q: quit";

/// A count in at most five characters.
fn short(count: f64) -> String {
    match count {
        ..9_999.5 => format!("{count:.0}"),
        ..9_999_500.0 => format!("{:.0}k", count / 1e3),
        _ => format!("{:.0}M", count / 1e6),
    }
}

/// A percentage of one CPU, in at most six characters.
fn share_of_cpu(ns_each_second: f64) -> String {
    let percent = (ns_each_second / 1e7).clamp(-9_999.0, 9_999.0);
    let decimals = usize::from(percent.abs() < 99.9);
    format!("{percent:+.decimals$}%")
}

fn number(text: impl Into<Line<'static>>) -> Cell<'static> {
    Cell::new(text.into().right_aligned())
}

fn cells(row: &Row) -> TableRow<'_> {
    let [counts @ .., saved_ns] = row.rates;
    let figures = counts.into_iter().map(|count| count.map(short));
    let figures = figures.chain([saved_ns.map(share_of_cpu)]);
    let pid = match row.key {
        (pid, None) => pid.to_string(),
        _ => String::new(),
    };
    let figures = figures.map(|figure| number(figure.unwrap_or_else(|| "-".into())));
    TableRow::new(
        [number(pid), Cell::new(&*row.name)]
            .into_iter()
            .chain(figures),
    )
}

pub fn draw(
    frame: &mut Frame<'_>,
    [headline, outcome]: [&str; 2],
    rows: &[&Row],
    state: &mut TableState,
) {
    use Constraint::{Fill, Length};
    let [top, middle, net, detail, bottom] = Layout::vertical([
        Length(3),
        Fill(1),
        Length(outcome.lines().count() as u16),
        Length(3),
        Length(1),
    ])
    .areas(frame.area());
    let wrapped = |text| Paragraph::new(text).wrap(Wrap { trim: true });
    frame.render_widget(wrapped(format!("{headline}\n{LEGEND}")), top);

    let titles = [number("PID"), Cell::new("PROCESS, SITE")].into_iter();
    let titles = titles.chain(COLUMNS.map(|(title, _)| number(title)));
    let widths = [Length(7), Fill(1)]
        .into_iter()
        .chain(COLUMNS.map(|(_, width)| Length(width)));
    let table = Table::new(rows.iter().map(|row| cells(row)), widths)
        .header(TableRow::new(titles).style(Style::new().bold()))
        .row_highlight_style(Style::new().reversed());
    frame.render_stateful_widget(table, middle, state);

    frame.render_widget(Paragraph::new(outcome), net);
    let chosen = state.selected().and_then(|index| rows.get(index));
    let text = chosen.map_or("No attached process has made a call yet.", |row| {
        &row.detail
    });
    frame.render_widget(wrapped(text.into()), detail);
    frame.render_widget(Line::styled(KEYS, Style::new().dim()), bottom);
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_rate_fits_its_column() {
        let rates = [0.2, 9_999.4, 9_999.5, 9_999_499.0, 9_999_500.0];
        assert_eq!(
            rates.map(super::short),
            ["0", "9999", "10k", "9999k", "10M"]
        );
        let gains = [-1.26e7, 99.96e7, 1e15];
        assert_eq!(gains.map(super::share_of_cpu), ["-1.3%", "+100%", "+9999%"]);
    }
}
