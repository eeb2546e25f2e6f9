//! A report as text and as a web page.

mod cells;
mod html;
mod plot;
mod text;

pub(crate) use cells::on_or_off;
pub use html::html;
pub use text::text;
