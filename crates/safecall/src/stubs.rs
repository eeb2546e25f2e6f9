//! Writes the C header through which a client calls a library.

use crate::declaration::ARGUMENTS;
use crate::library::{Entry, Library};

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
