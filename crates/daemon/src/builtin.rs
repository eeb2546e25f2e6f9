//! The anycall programs that a rule can name with `builtin`, in place of a file.
//!
//! They belong to the executable, which registers them. The daemon itself knows none.

use std::sync::OnceLock;

use underpass_anycall::Object;

struct Catalogue {
    names: &'static [&'static str],
    object: fn(&str) -> Option<Object>,
}

static CATALOGUE: OnceLock<Catalogue> = OnceLock::new();

/// Call this before a configuration file is read. Only the first call has an effect.
pub fn register(names: &'static [&'static str], object: fn(&str) -> Option<Object>) {
    CATALOGUE.get_or_init(|| Catalogue { names, object });
}

pub(crate) fn names() -> &'static [&'static str] {
    CATALOGUE.get().map_or(&[], |catalogue| catalogue.names)
}

pub(crate) fn object(name: &str) -> Option<Object> {
    (CATALOGUE.get()?.object)(name)
}
