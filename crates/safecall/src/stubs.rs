//! Writes the C header through which a client calls a library.

use underpass_abi::sys;

use crate::library::{Entry, Library};

const ARGUMENTS: usize = sys::UP_SAFE_ARGUMENTS as usize;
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

fn stub(library: &str, index: usize, entry: &Entry) -> String {
    let (name, count) = (&entry.name, entry.parameters.len());
    let parameters = entry.parameters.iter();
    let declarations: String = parameters.map(|(it, _)| format!(", {it}")).collect();
    let argument = |place| match entry.parameters.get(place) {
        Some((_, name)) => format!(", (long){name}"),
        None => ", 0".to_owned(),
    };
    let arguments: String = (0..ARGUMENTS).map(argument).collect();
    format!(
        "
static inline long {library}_{name}(const struct {library}_library *library_{declarations})
{{
	return safecall(&library_->link, library_->entries[{index}], {count}{arguments});
}}
"
    )
}

pub fn header(library: &Library) -> String {
    let (name, entries) = (library.name(), &library.entries);
    let (guard, count) = (name.to_uppercase(), entries.len());
    let names = entries.iter().map(|it| format!("\t\t\"{}\",\n", it.name));
    let names: String = names.collect();
    let stubs = entries.iter().enumerate();
    let stubs: String = stubs.map(|(index, it)| stub(name, index, it)).collect();
    format!(
        "/* Written by `underpass safecall build`. Declare the parameters' types before including it. */
#ifndef SAFECALL_{guard}_STUBS_H
#define SAFECALL_{guard}_STUBS_H

#include <stdbool.h>
#include <underpass/safecall.h>

struct {name}_library {{
	struct safecall link;
	uint64_t entries[{count}];
}};

static inline void {name}_close(struct {name}_library *library)
{{
	safecall_close(&library->link);
}}

/* `name` is what it was loaded under, or NULL for its own. Returns 0 or a negative errno. */
static inline int {name}_open(struct {name}_library *library, const char *name)
{{
	static const char *const entries[] = {{
{names}	}};
	int error = safecall_open(&library->link);

	for (int i = 0; i < {count} && !error; i++)
		error = safecall_find(&library->link, name ? name : \"{name}\", entries[i],
				      &library->entries[i]);
	if (error)
		{name}_close(library);
	return error;
}}
{stubs}
#endif
"
    )
}
