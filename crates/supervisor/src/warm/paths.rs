//! Turns a book's walks into the paths of a stored profile, and back.

use underpass_symbols::{Layout, Mapping};

use super::format::{StoredPath, StoredSite};
use crate::book::{Book, Walk};

/// Its first walks, as far as a profile takes them. `None` if some of their code has no build id.
pub fn stored(book: &Book) -> Option<StoredSite> {
    let stretch = |(address, count): (u64, u32)| {
        let mut objects = book.objects.iter().enumerate();
        let (number, object) = objects.find(|(_, it)| it.addresses().contains(&address))?;
        Some((number, address - object.start + object.offset, count))
    };
    let (mut paths, mut steps) = (Vec::new(), 0);
    for walk in &book.walks {
        steps += walk.steps() + 1;
        if steps > StoredSite::MAX_STEPS {
            break;
        }
        // The format tells where a path led by one more instruction.
        let stretches = walk
            .stretches
            .iter()
            .copied()
            .chain(walk.next.map(|ip| (ip, 1)));
        paths.push(StoredPath {
            context: walk.context,
            stretches: stretches.map(stretch).collect::<Option<_>>()?,
        });
    }
    let ids = book.objects.iter().map(|object| object.id.clone());
    Some(StoredSite {
        offset: paths.first()?.stretches.first()?.1,
        objects: ids
            .map(|id| Mapping::lasts(&id).then_some(id))
            .collect::<Option<_>>()?,
        nr: book.nr,
        path_ns: book.path_ns,
        paths,
    })
}

/// `None` while some of the site's files are not mapped.
pub fn walks_of(site: &StoredSite, layout: &Layout) -> Option<Vec<Walk>> {
    let walk = |path: &StoredPath| {
        let stretches = path.stretches.iter().map(|&(object, offset, count)| {
            Some((layout.address(site.objects.get(object)?, offset)?, count))
        });
        Some(Walk {
            context: path.context,
            stretches: stretches.collect::<Option<_>>()?,
            next: None,
        })
    };
    site.paths.iter().map(walk).collect()
}
