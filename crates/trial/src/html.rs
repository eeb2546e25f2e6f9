//! A report as one page that needs no other file. `maud` escapes all that is spliced in.

use maud::{DOCTYPE, Markup, html};
use underpass_symbols::plain;

use crate::pair::{Pair, Period};
use crate::report::Report;

const STYLE: &str = "body { font: 16px/1.5 sans-serif; max-width: 46em; margin: 2em auto; padding: 0 1em } \
                     svg { width: 100%; font-size: 13px } p:last-of-type { font-weight: bold }";
/// The plot's area, within a picture of 720 by 320.
const LEFT: f64 = 80.0;
const WIDTH: f64 = 620.0;
const BOTTOM: f64 = 280.0;
const HEIGHT: f64 = 250.0;
const TICKS: u32 = 4;

/// A name, a colour that colour-blind readers can tell from the other, and the period of a pair.
type Side = (&'static str, &'static str, fn(&Pair) -> Period);
const SIDES: [Side; 2] = [
    ("accelerated", "#0072b2", |pair| pair.accelerated),
    ("native", "#d55e00", |pair| pair.native),
];

fn rate(period: Period) -> f64 {
    1e9 * period.work / period.cpu_ns.max(1.0)
}

fn plot(report: &Report) -> Markup {
    let pairs = Vec::from_iter(report.pairs.iter().filter(|pair| pair.has_work()));
    let rates = pairs
        .iter()
        .flat_map(|it| [rate(it.accelerated), rate(it.native)]);
    let top = 1.05 * rates.fold(1.0, f64::max);
    let x = |number: usize| {
        format!(
            "{:.1}",
            LEFT + WIDTH * (number as f64 + 0.5) / pairs.len() as f64
        )
    };
    let y = |rate: f64| format!("{:.1}", BOTTOM - HEIGHT * rate / top);
    html! {
        svg viewBox="0 0 720 320" role="img" aria-label="Work for each CPU second, in each period" {
            @for value in (0..=TICKS).map(|tick| top * f64::from(tick) / f64::from(TICKS)) {
                line x1=(LEFT) x2=(LEFT + WIDTH) y1=(y(value)) y2=(y(value)) stroke="#ddd" {}
                text x=(LEFT - 8.0) y=(y(value)) dy="4" text-anchor="end" { (format!("{value:.0}")) }
            }
            @for (position, (name, colour, period)) in SIDES.into_iter().enumerate() {
                text x=(LEFT + 110.0 * position as f64) y="16" fill=(colour) { "● " (name) }
                @for (number, pair) in pairs.iter().enumerate() {
                    circle cx=(x(number)) cy=(y(rate(period(pair)))) r="3.5" fill=(colour) {}
                }
            }
            text x=(LEFT + WIDTH / 2.0) y="305" text-anchor="middle" { "pairs of periods, in order" }
        }
    }
}

pub fn html(report: &Report) -> String {
    let title = plain(&format!("Trial of {}", report.target));
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (STYLE) }
            }
            body {
                h1 { (title) }
                @for sentence in report.sentences() { p { (sentence) } }
                figure {
                    figcaption { "Its " (plain(&report.work)) " for each CPU second" }
                    (plot(report))
                }
            }
        }
    };
    page.into_string()
}
