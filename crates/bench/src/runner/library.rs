//! Keeps safe libraries loaded for one run.

use underpass_abi::sys::up_grants;
use underpass_safecall::{Error, Library};

use crate::plan::{Contents, Fixture};

/// Unloaded when dropped.
pub struct Loaded<'a>(&'a str);

pub fn load_all(fixtures: &[Fixture]) -> Result<Vec<Loaded<'_>>, Error> {
    let mut loaded = Vec::new();
    for Fixture { name, contents } in fixtures {
        if let Contents::SafeLibrary(path) = contents {
            underpass_safecall::load(&Library::read(path)?, name, &up_grants::default())?;
            loaded.push(Loaded(name));
        }
    }
    Ok(loaded)
}

impl Drop for Loaded<'_> {
    fn drop(&mut self) {
        // If it stays, the next load says so.
        let _ = underpass_safecall::unload(self.0);
    }
}
