//! The report as one page that needs no other file. `maud` escapes all that is spliced in.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::cells::{self, FIRST_NUMBER};
use super::plot;
use crate::report::{Findings, Report};

pub fn html(report: &Report) -> String {
    let figures = report
        .experiments
        .iter()
        .flat_map(|findings| &findings.figures);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "underpass bench" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { "underpass bench" }
                p { (cells::preamble(report).join(" ")) }
                ul { @for figure in figures { li { (cells::figure(figure)) } } }
                nav {
                    @for findings in &report.experiments {
                        a href={ "#" (findings.name) } { (findings.name) } " "
                    }
                }
                @for findings in &report.experiments { (section(findings)) }
            }
        }
    };
    page.into_string()
}

fn section(findings: &Findings) -> Markup {
    let grid = cells::grid(findings);
    html! {
        section id=(findings.name) {
            h2 { (findings.title) }
            p { (findings.note) }
            div.plots {
                @for plot in plot::plots(findings) {
                    figure {
                        figcaption { (plot.caption) }
                        (PreEscaped(plot.svg()))
                        @for (name, colour, dashed) in plot.legend() {
                            span.key {
                                i.dashed[dashed] style={ "border-color:" (colour) } {}
                                (name)
                            } " "
                        }
                    }
                }
            }
            div.table {
                table {
                    tr {
                        @for (index, name) in grid.header.iter().enumerate() {
                            th.number[index >= FIRST_NUMBER] { (name) }
                        }
                    }
                    @for row in &grid.rows {
                        tr {
                            @for (index, cell) in row.iter().enumerate() {
                                td.number[index >= FIRST_NUMBER] { (cell) }
                            }
                        }
                    }
                }
            }
            @for remark in &grid.remarks { pre { (remark) } }
        }
    }
}
