//! Plots of an experiment's rows, as SVG.

use std::error::Error;

use plotters::prelude::*;

use super::cells::on_or_off;
use crate::report::{Findings, Outcome, Row, Source};

const SIZE: (u32, u32) = (540, 280);
/// Okabe and Ito's colours, which colour-blind readers can tell apart.
const COLOURS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
];

pub struct Plot {
    pub caption: String,
    /// The labels along the x axis.
    points: Vec<String>,
    /// Whether the points are a sweep, and not unrelated programs.
    joined: bool,
    lines: Vec<Line>,
}

struct Line {
    series: String,
    name: String,
    colour: RGBColor,
    dashed: bool,
    values: Vec<(f64, f64)>,
}

pub fn plots(findings: &Findings) -> Vec<Plot> {
    let rows = &findings.rows;
    let (cost, gain) = match rows.iter().find_map(Row::source) {
        Some(Source::Counted) => ("Counted instructions", "Modelled"),
        _ => ("Measured nanoseconds", "Measured"),
    };
    let new = |caption| Plot {
        caption,
        points: Vec::new(),
        // Bars have room for only one series at a point.
        joined: rows.iter().any(|row| {
            let has_rival = |other: &Row| other.point == row.point && other.series != row.series;
            row.point.starts_with(|c: char| c.is_ascii_digit()) || rows.iter().any(has_rival)
        }),
        lines: Vec::new(),
    };
    let mut gains = new(format!("{gain} gain, %"));
    let mut slowdowns = new("Measured time over the original's".into());
    let state = on_or_off(rows.first().is_some_and(|row| row.isolation));
    let mut costs = new(format!(
        "{cost} per {}, isolation {state}",
        findings.operation
    ));
    for row in rows {
        let (series, point) = (&row.series, &row.point);
        let side = format!("isolation {}", on_or_off(row.isolation));
        gains.add(series, &side, !row.isolation, point, row.outcome.gain());
        if row.isolation == rows[0].isolation {
            costs.add(series, "native", true, point, row.outcome.native());
            costs.add(
                series,
                "accelerated",
                false,
                point,
                row.outcome.accelerated(),
            );
        }
        if let Outcome::Slowdown(slowdown) = &row.outcome {
            for (variant, ratio) in slowdown.variants() {
                slowdowns.add(variant, "", false, point, Some(ratio));
            }
        }
    }
    let plots = [gains, costs, slowdowns].into_iter();
    plots.filter(|plot| plot.points.len() > 1).collect()
}

impl Plot {
    fn add(&mut self, series: &str, side: &str, dashed: bool, point: &str, value: Option<f64>) {
        let Some(value) = value else { return };
        let x = self
            .points
            .iter()
            .position(|known| known == point)
            .unwrap_or_else(|| {
                self.points.push(point.into());
                self.points.len() - 1
            });
        // Bars have no dashes, so there each side has a colour of its own.
        let (name, series) = match (side, self.joined) {
            ("", _) => (series.to_owned(), series),
            (_, true) => (format!("{series}, {side}"), series),
            (_, false) => (side.to_owned(), side),
        };
        if let Some(line) = self.lines.iter_mut().find(|line| line.name == name) {
            return line.values.push((x as f64, value));
        }
        let sibling = self.lines.iter().find(|line| line.series == series);
        let unused = COLOURS
            .into_iter()
            .find(|colour| self.lines.iter().all(|line| line.colour != *colour));
        self.lines.push(Line {
            series: series.into(),
            name,
            colour: sibling.map(|line| line.colour).or(unused).unwrap_or(BLACK),
            dashed: dashed && self.joined,
            values: vec![(x as f64, value)],
        });
    }

    /// Each line's name and CSS colour, and whether it is dashed.
    pub fn legend(&self) -> impl Iterator<Item = (&str, String, bool)> {
        self.lines.iter().map(|line| {
            let RGBColor(red, green, blue) = line.colour;
            (
                &*line.name,
                format!("rgb({red},{green},{blue})"),
                line.dashed,
            )
        })
    }

    pub fn svg(&self) -> String {
        let mut svg = String::new();
        self.draw(&mut svg)
            .expect("drawing into a string cannot fail");
        svg
    }

    fn draw(&self, svg: &mut String) -> Result<(), Box<dyn Error>> {
        let values = self.lines.iter().flat_map(|line| &line.values);
        let (low, high) = values.fold((0.0, 1.0), |(low, high), (_, y)| (y.min(low), y.max(high)));
        let margin = (high - low) * 0.05;
        let bottom = if low < 0.0 { low - margin } else { 0.0 };
        let (left, right) = (-0.5, self.points.len() as f64 - 0.5);

        let area = SVGBackend::with_string(svg, SIZE).into_drawing_area();
        let mut chart = ChartBuilder::on(&area)
            .margin(8)
            .x_label_area_size(24)
            .y_label_area_size(60)
            .build_cartesian_2d(left..right, bottom..high + margin)?;
        let label = |x: &f64| match self.points.get(x.round() as usize) {
            Some(point) if (x - x.round()).abs() < 0.01 => point.clone(),
            _ => String::new(),
        };
        chart
            .configure_mesh()
            .disable_x_mesh()
            .max_light_lines(0)
            .label_style(("sans-serif", 15))
            .x_labels(self.points.len() + 1)
            .x_label_formatter(&label)
            .y_labels(7)
            .y_label_formatter(&|y| format!("{}", (y * 100.0).round() / 100.0))
            .draw()?;
        chart.draw_series(LineSeries::new([(left, 0.0), (right, 0.0)], BLACK))?;

        let width = 0.8 / self.lines.len() as f64;
        for (index, line) in self.lines.iter().enumerate() {
            let (values, fill) = (line.values.iter().copied(), line.colour.filled());
            if !self.joined {
                let start = index as f64 * width - 0.4;
                let bar = |(x, y)| Rectangle::new([(x + start, 0.0), (x + start + width, y)], fill);
                chart.draw_series(values.map(bar))?;
                continue;
            }
            let stroke = line.colour.stroke_width(2);
            chart.draw_series(values.clone().map(|point| Circle::new(point, 3, fill)))?;
            if line.dashed {
                chart.draw_series(DashedLineSeries::new(values, 6, 4, stroke))?;
            } else {
                chart.draw_series(LineSeries::new(values, stroke))?;
            }
        }
        Ok(area.present()?)
    }
}
