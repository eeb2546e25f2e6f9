//! A report as text and as a web page.

mod cells;
mod html;
mod plot;
mod text;

pub use html::html;
pub use text::text;
