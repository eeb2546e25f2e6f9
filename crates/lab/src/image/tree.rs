//! The guest's file system, as a list of what goes where.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use super::cpio;
use crate::host::{self, Context};

/// The kernel's own limit on links followed in one lookup.
const MAX_LINKS: usize = 40;
const PAGE_SIZE: u64 = 4096;

enum Content {
    Directory,
    Link(PathBuf),
    Bytes(Vec<u8>),
    HostFile { path: PathBuf, len: u64 },
}

struct Node {
    content: Content,
    permissions: u32,
    mtime: u32,
}

impl Node {
    /// A node of the lab's own making. Its time is fixed, so that images repeat.
    fn new(content: Content, permissions: u32) -> Self {
        Self {
            content,
            permissions,
            mtime: 0,
        }
    }

    fn len(&self) -> u64 {
        match &self.content {
            Content::Directory => 0,
            Content::Link(target) => target.as_os_str().len() as u64,
            Content::Bytes(bytes) => bytes.len() as u64,
            Content::HostFile { len, .. } => *len,
        }
    }
}

/// No key has a link among its ancestors, and the order of keys puts folders before their contents.
#[derive(Default)]
pub struct Tree {
    nodes: BTreeMap<PathBuf, Node>,
}

impl Tree {
    pub fn add_directory(&mut self, path: impl AsRef<Path>, permissions: u32) {
        self.insert(path.as_ref(), Node::new(Content::Directory, permissions));
    }

    pub fn add_link(&mut self, path: impl AsRef<Path>, target: impl Into<PathBuf>) {
        self.insert(
            path.as_ref(),
            Node::new(Content::Link(target.into()), 0o777),
        );
    }

    pub fn add_bytes(
        &mut self,
        path: impl AsRef<Path>,
        bytes: impl Into<Vec<u8>>,
        permissions: u32,
    ) {
        self.insert(
            path.as_ref(),
            Node::new(Content::Bytes(bytes.into()), permissions),
        );
    }

    /// Copies the host's absolute `path`, without a folder's contents, and every link on the way
    /// to it. Returns where it really is.
    pub fn mirror(&mut self, path: &Path) -> io::Result<PathBuf> {
        resolve(path, |step| {
            let meta = step.symlink_metadata()?;
            self.mirror_entry(step, &meta)?;
            meta.is_symlink().then(|| fs::read_link(step)).transpose()
        })
    }

    /// Copies one entry whose folder is already mirrored. Devices, sockets and FIFOs are left out.
    pub fn mirror_entry(&mut self, path: &Path, meta: &Metadata) -> io::Result<()> {
        let mut permissions = meta.mode() & 0o7777;
        let content = if meta.is_symlink() {
            Content::Link(fs::read_link(path)?)
        } else if meta.is_file() {
            Content::HostFile {
                path: path.to_owned(),
                len: meta.len(),
            }
        } else if meta.is_dir() {
            // Everything belongs to root in the guest, where other users must still reach it. A
            // folder's time is left out because that of /tmp would make no two images alike.
            permissions |= 0o755;
            let node = Node::new(Content::Directory, permissions);
            self.nodes.entry(path.to_owned()).or_insert(node);
            return Ok(());
        } else {
            return Ok(());
        };
        let mtime = meta.mtime().try_into().unwrap_or(0);
        self.nodes.insert(
            path.to_owned(),
            Node {
                content,
                permissions,
                mtime,
            },
        );
        Ok(())
    }

    /// Where `path` leads in the guest, if anything is there.
    pub fn lookup(&self, path: &Path) -> Option<PathBuf> {
        Some(self.follow(path)).filter(|real| self.nodes.contains_key(real))
    }

    fn follow(&self, path: &Path) -> PathBuf {
        let link = |step: &Path| match self.nodes.get(step).map(|node| &node.content) {
            Some(Content::Link(target)) => Ok(Some(target.clone())),
            _ => Ok(None),
        };
        resolve(path, link).unwrap_or_else(|_| path.to_owned())
    }

    fn insert(&mut self, path: &Path, node: Node) {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return;
        };
        let parent = self.follow(parent);
        for dir in parent.ancestors().filter(|dir| dir.parent().is_some()) {
            let node = Node::new(Content::Directory, 0o755);
            self.nodes.entry(dir.to_owned()).or_insert(node);
        }
        self.nodes.insert(parent.join(name), node);
    }

    /// The guest memory that the unpacked files take, in bytes.
    pub fn footprint(&self) -> u64 {
        let lens = self.nodes.values().map(Node::len);
        lens.map(|len| len.next_multiple_of(PAGE_SIZE)).sum()
    }

    pub fn write_archive(&self, out: &mut impl Write) -> Result<(), host::Error> {
        for (path, node) in &self.nodes {
            write_member(out, path, node).cannot("pack", path)?;
        }
        cpio::finish(out).cannot("write", "the initramfs")
    }
}

fn write_member(out: &mut impl Write, path: &Path, node: &Node) -> io::Result<()> {
    let len = node
        .len()
        .try_into()
        .map_err(|_| io::ErrorKind::FileTooLarge)?;
    let header = |kind| cpio::Header {
        name: path.as_os_str().as_bytes(),
        mode: kind | node.permissions,
        mtime: node.mtime,
        len,
    };
    match &node.content {
        Content::Directory => cpio::append(out, &header(libc::S_IFDIR), io::empty()),
        Content::Link(to) => cpio::append(out, &header(libc::S_IFLNK), to.as_os_str().as_bytes()),
        Content::Bytes(bytes) => cpio::append(out, &header(libc::S_IFREG), &bytes[..]),
        Content::HostFile { path, .. } => {
            cpio::append(out, &header(libc::S_IFREG), File::open(path)?)
        }
    }
}

/// Walks `path` as the kernel would. `visit` sees each step, and gives its target if it is a link.
fn resolve(
    path: &Path,
    mut visit: impl FnMut(&Path) -> io::Result<Option<PathBuf>>,
) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    'restart: for _ in 0..=MAX_LINKS {
        let mut real = PathBuf::from("/");
        let mut rest = path.components();
        while let Some(component) = rest.next() {
            match component {
                Component::ParentDir => drop(real.pop()),
                Component::Normal(name) => match visit(&real.join(name))? {
                    Some(target) => {
                        path = real.join(target).join(rest);
                        continue 'restart;
                    }
                    None => real.push(name),
                },
                _ => {}
            }
        }
        return Ok(real);
    }
    Err(io::Error::from_raw_os_error(libc::ELOOP))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn mirror_keeps_every_link_on_the_way() {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap();
        fs::create_dir_all(root.join("usr/lib")).unwrap();
        fs::write(root.join("usr/real"), "").unwrap();
        fs::write(root.join("usr/other"), "").unwrap();
        symlink("usr/lib", root.join("lib")).unwrap();
        symlink("../real", root.join("usr/lib/alias")).unwrap();

        let mut tree = Tree::default();
        let alias = root.join("lib/alias");
        assert_eq!(tree.mirror(&alias).unwrap(), root.join("usr/real"));
        assert_eq!(tree.lookup(&alias), Some(root.join("usr/real")));
        assert_eq!(tree.lookup(&root.join("usr/other")), None);
    }

    #[test]
    fn a_loop_of_links_is_an_error() {
        let dir = tempfile::tempdir().unwrap();
        symlink("loop", dir.path().join("loop")).unwrap();
        let error = Tree::default()
            .mirror(&dir.path().join("loop"))
            .unwrap_err();
        assert_eq!(error.raw_os_error(), Some(libc::ELOOP));
    }

    #[test]
    fn a_file_added_through_a_link_lands_behind_it() {
        let mut tree = Tree::default();
        tree.add_link("/lib", "usr/lib");
        tree.add_bytes("/lib/modules/a.ko", "", 0o644);
        let real = tree.lookup(Path::new("/lib/modules/a.ko"));
        assert_eq!(real, Some("/usr/lib/modules/a.ko".into()));
    }
}
