//! Reads the C names and parameter lists that a library declares.

use underpass_abi::sys;

pub const ARGUMENTS: usize = sys::UP_SAFE_ARGUMENTS as usize;
/// The header has functions of these names for itself.
const RESERVED: [&str; 2] = ["open", "close"];
const TYPE_WORDS: [&str; 8] = [
    "char", "short", "int", "long", "signed", "unsigned", "const", "void",
];

fn in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

pub fn is_identifier(text: &str) -> bool {
    text.chars().all(in_word) && text.starts_with(|first: char| !first.is_ascii_digit())
}

/// Splits a C parameter list into each one's declaration and name.
pub fn parameters(entry: &str, list: Option<&str>) -> Result<Vec<(String, String)>, &'static str> {
    let list = list.ok_or("has a parameter list of over 247 characters")?;
    if RESERVED.contains(&entry) {
        return Err("has a name that the client's stubs need for themselves");
    }
    if matches!(list.trim(), "" | "void") {
        return Ok(Vec::new());
    }
    if list.split(',').count() > ARGUMENTS {
        return Err("has more than four parameters; pass a pointer to a struct");
    }
    let parameter = |declaration: &str| {
        let declaration = declaration.trim();
        let (kind, name) = declaration.split_at(declaration.trim_end_matches(in_word).len());
        let plain = kind.chars().all(|it| in_word(it) || it == ' ' || it == '*');
        (plain && !kind.is_empty() && is_identifier(name) && !TYPE_WORDS.contains(&name))
            .then(|| (declaration.to_owned(), name.to_owned()))
            .ok_or("has a parameter that is not a type followed by a name")
    };
    list.split(',').map(parameter).collect()
}
