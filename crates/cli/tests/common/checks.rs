//! Small assertions on text and JSON.

use serde_json::Value;

#[track_caller]
pub fn contains(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    match value.as_f64() {
        Some(number) => number,
        None => panic!("{value} is no number"),
    }
}
