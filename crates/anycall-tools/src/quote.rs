//! Quotes a name so that a shell would read it back and a terminal obeys none of it.

use std::borrow::Cow;
use std::env;
use std::sync::LazyLock;

/// Whether the locale's characters are UTF-8.
static UNICODE: LazyLock<bool> = LazyLock::new(|| {
    let mut values = ["LC_ALL", "LC_CTYPE", "LANG"].map(env::var).into_iter();
    let locale = values.find_map(|value| value.ok().filter(|it| !it.is_empty()));
    locale.is_some_and(|it| it.to_lowercase().replace('-', "").contains("utf8"))
});

/// Each printable character, and each byte of the rest.
fn pieces(name: &[u8], unicode: bool) -> Vec<Result<char, u8>> {
    let mut pieces = Vec::new();
    for chunk in name.utf8_chunks() {
        for character in chunk.valid().chars() {
            if !character.is_control() && (unicode || character.is_ascii()) {
                pieces.push(Ok(character));
            } else {
                pieces.extend(character.to_string().bytes().map(Err));
            }
        }
        pieces.extend(chunk.invalid().iter().copied().map(Err));
    }
    pieces
}

fn quote(pieces: &[Result<char, u8>]) -> String {
    let fits_double_quotes = |(index, piece): (usize, &Result<char, u8>)| match *piece {
        Ok('#' | '~') => index == 0,
        Ok(it) => !it.is_ascii_punctuation() || "%+,-./:@]_'".contains(it),
        Err(_) => false,
    };
    if pieces.contains(&Ok('\'')) && pieces.iter().enumerate().all(fits_double_quotes) {
        return format!("\"{}\"", pieces.iter().flatten().collect::<String>());
    }
    let (mut text, mut escaping) = (String::from("'"), false);
    for &piece in pieces {
        match piece {
            Ok('\'') => text += "'\\''",
            Ok(character) => {
                text += if escaping { "''" } else { "" };
                text.push(character);
            }
            Err(byte) => {
                text += if escaping { "\\" } else { "'$'\\" };
                match byte {
                    7..=13 => text.push(b"abtnvfr"[usize::from(byte) - 7].into()),
                    _ => text += &format!("{byte:03o}"),
                }
            }
        }
        escaping = piece.is_err();
    }
    text + "'"
}

/// As GNU's tools quote a name in a complaint.
pub fn always(name: &[u8]) -> String {
    quote(&pieces(name, *UNICODE))
}

pub fn if_unprintable(name: &[u8]) -> Cow<'_, [u8]> {
    let pieces = pieces(name, *UNICODE);
    match pieces.iter().all(Result::is_ok) {
        true => name.into(),
        false => quote(&pieces).into_bytes().into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_quoted_for_a_shell() {
        for (name, unicode, expected) in [
            (&b"a b"[..], false, r"'a b'"),
            (b"it's", false, r#""it's""#),
            (b"it's $x", false, r"'it'\''s $x'"),
            (b"a\nb\x1b", false, r"'a'$'\n''b'$'\033'"),
            (b"\xff\xfe", true, r"''$'\377\376'"),
            ("é".as_bytes(), true, "'é'"),
            ("é".as_bytes(), false, r"''$'\303\251'"),
            ("\u{9b}".as_bytes(), true, r"''$'\302\233'"),
        ] {
            assert_eq!(quote(&pieces(name, unicode)), expected);
        }
    }
}
