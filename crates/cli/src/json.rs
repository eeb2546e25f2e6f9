//! What `--json` prints.

use std::io::{self, Write};

use serde::Serialize;

/// JSON lets a string hold characters that a terminal obeys, such as U+009B, so these are escaped.
fn write_escaped(out: &mut impl Write, json: &str) -> io::Result<()> {
    let mut text = String::with_capacity(json.len() + 1);
    for character in json.chars() {
        if character < '\x7f' || character.is_alphanumeric() {
            text.push(character);
        } else {
            let mut units = [0; 2];
            let units = character.encode_utf16(&mut units).iter();
            text.extend(units.map(|unit| format!("\\u{unit:04x}")));
        }
    }
    text.push('\n');
    out.write_all(text.as_bytes())
}

pub fn write(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    write_escaped(out, &serde_json::to_string_pretty(value)?)
}

pub fn write_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    write_escaped(out, &serde_json::to_string(value)?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_reads_back_and_cannot_steer_the_terminal() {
        let name = "é\x1b\u{9b}\u{202e}😀";
        let mut out = Vec::new();
        super::write(&mut out, &name).unwrap();
        assert_eq!(out, "\"é\\u001b\\u009b\\u202e\\ud83d\\ude00\"\n".as_bytes());
        assert_eq!(serde_json::from_slice::<String>(&out).unwrap(), name);
    }
}
