//! The argument of `-perm`.

const ALL_BITS: u32 = 0o7777;

pub struct Permissions {
    /// `-` for all of the bits, `/` for any, and otherwise exactly those.
    rule: Option<char>,
    /// For a file and for a folder. An `X` tells them apart.
    bits: [u32; 2],
}

fn class_bits(letter: char) -> Option<u32> {
    Some([0o4700, 0o2070, 0o1007, ALL_BITS]["ugoa".find(letter)?])
}

/// What follows an operator, for all three classes. `mode` is what the earlier ones have made.
fn rights(letters: &str, mode: u32, is_folder: bool) -> Option<u32> {
    if let Some(class) = ["o", "g", "u"].iter().position(|&it| it == letters) {
        return Some((mode >> (3 * class) & 7) * 0o111);
    }
    let searches = if is_folder || mode & 0o111 != 0 {
        0o111
    } else {
        0
    };
    let bits =
        |letter| Some([0o444, 0o222, 0o111, searches, 0o6000, 0o1000]["rwxXst".find(letter)?]);
    letters
        .chars()
        .try_fold(0, |all, letter| Some(all | bits(letter)?))
}

/// What chmod would make of a mode of 0, with a umask of 0.
fn symbolic(text: &str, is_folder: bool) -> Option<u32> {
    const OPERATORS: [char; 3] = ['+', '-', '='];
    let mut mode = 0;
    for clause in text.split(',') {
        let (classes, actions) = clause.split_at(clause.find(OPERATORS)?);
        let classes = if classes.is_empty() { "a" } else { classes };
        let affected = (classes.chars()).try_fold(0, |all, it| Some(all | class_bits(it)?))?;
        for (operator, letters) in actions
            .matches(OPERATORS)
            .zip(actions.split(OPERATORS).skip(1))
        {
            let bits = rights(letters, mode, is_folder)? & affected;
            mode = match operator {
                "+" => mode | bits,
                "-" => mode & !bits,
                _ => mode & !affected | bits,
            };
        }
    }
    Some(mode)
}

impl Permissions {
    pub fn parse(text: &str) -> Option<Self> {
        let rule = text.chars().next().filter(|first| "-/".contains(*first));
        let text = &text[rule.map_or(0, char::len_utf8)..];
        let bits = match text.starts_with(|first: char| first.is_ascii_digit()) {
            true => {
                [u32::from_str_radix(text, 8)
                    .ok()
                    .filter(|&it| it <= ALL_BITS)?; 2]
            }
            false => [symbolic(text, false)?, symbolic(text, true)?],
        };
        Some(Self { rule, bits })
    }

    pub fn matches(&self, mode: u32, is_folder: bool) -> bool {
        let bits = self.bits[usize::from(is_folder)];
        match self.rule {
            Some('-') => mode & bits == bits,
            Some(_) => bits == 0 || mode & bits != 0,
            None => mode & ALL_BITS == bits,
        }
    }
}
