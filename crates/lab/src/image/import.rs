//! Copies the host's files, folders and programs into the image, with what they need to run.

use std::collections::BTreeSet;
use std::path::{self, Path, PathBuf};
use std::{env, mem};

use walkdir::WalkDir;

use super::error::Error;
use super::needs::{self, Kind};
use super::tree::Tree;
use crate::host::{self, Context};
use crate::protocol;

/// Where a program from outside the guest's PATH gets a link. It is first on that PATH.
const LINK_DIRECTORY: &str = "/usr/local/sbin";

/// The guest mounts its own file systems over these.
pub fn is_virtual(path: &Path) -> bool {
    ["/proc", "/sys", "/dev"]
        .iter()
        .any(|root| path.starts_with(root))
}

/// Where the guest's PATH leads for `name`.
pub fn find_in_guest(tree: &Tree, name: impl AsRef<Path>) -> Option<PathBuf> {
    env::split_paths(protocol::PATH).find_map(|dir| tree.lookup(&dir.join(&name)))
}

pub struct Importer<'a> {
    tree: &'a mut Tree,
    examined: BTreeSet<PathBuf>,
    /// ELF files that must find all their libraries.
    objects: Vec<PathBuf>,
    /// ELF files that came with a folder. Many a folder holds a plug-in that cannot load.
    optional_objects: Vec<PathBuf>,
    /// Names that scripts give to `env`.
    interpreters: BTreeSet<PathBuf>,
}

impl<'a> Importer<'a> {
    pub fn new(tree: &'a mut Tree) -> Self {
        Self {
            tree,
            examined: BTreeSet::new(),
            objects: Vec::new(),
            optional_objects: Vec::new(),
            interpreters: BTreeSet::new(),
        }
    }

    /// Imports a `--with` argument. A bare name that is both a program and a file here brings both.
    pub fn add_wanted(&mut self, wanted: &Path) -> Result<(), Error> {
        let is_bare = wanted.file_name() == Some(wanted.as_os_str());
        let local = wanted.exists().then(|| wanted.to_owned());
        let program = is_bare.then(|| host::find(wanted)).flatten();
        if local.is_none() && program.is_none() {
            return Err(Error::NotFound(wanted.to_owned()));
        }
        for path in local.into_iter().chain(program) {
            let path = path::absolute(&path).cannot("resolve", &path)?;
            let real = path.canonicalize().cannot("resolve", &path)?;
            if is_virtual(&real) || real.parent().is_none() || !(real.is_dir() || real.is_file()) {
                return Err(Error::NotCopyable(wanted.to_owned()));
            }
            if real.is_dir() {
                self.add_folder(&path)?;
            } else {
                self.add_program(&path)?;
            }
        }
        Ok(())
    }

    /// Imports a file and, if it is executable, makes its name lead to it on the guest's PATH.
    pub fn add_program(&mut self, path: &Path) -> Result<(), Error> {
        let real = self.add_file(path, true)?;
        if let Some(name) = path.file_name().filter(|_| host::is_program(path))
            && find_in_guest(self.tree, name) != Some(real.clone())
        {
            self.tree
                .add_link(Path::new(LINK_DIRECTORY).join(name), real);
        }
        Ok(())
    }

    /// Imports the libraries of an executable that is itself placed elsewhere.
    pub fn add_libraries_of(&mut self, path: &Path) {
        self.objects.push(path.to_owned());
    }

    fn add_file(&mut self, path: &Path, required: bool) -> Result<PathBuf, Error> {
        let real = self.tree.mirror(path).cannot("copy", path)?;
        self.examine(&real, required)?;
        Ok(real)
    }

    fn add_folder(&mut self, path: &Path) -> Result<(), Error> {
        let root = self.tree.mirror(path).cannot("copy", path)?;
        for entry in WalkDir::new(&root).min_depth(1) {
            let entry = entry.cannot("read", &root)?;
            let path = entry.path();
            let meta = entry.metadata().cannot("read", path)?;
            self.tree.mirror_entry(path, &meta).cannot("copy", path)?;
            if meta.is_file() {
                self.examine(path, false)?;
            } else if meta.is_symlink()
                // A link to a folder is not followed: it could bring in the whole disk.
                && path.canonicalize().is_ok_and(|real| real.is_file() && !is_virtual(&real))
            {
                self.add_file(path, false)?;
            }
        }
        Ok(())
    }

    fn examine(&mut self, real: &Path, required: bool) -> Result<(), Error> {
        if !self.examined.insert(real.to_owned()) {
            return Ok(());
        }
        match needs::kind(real)? {
            Kind::Elf if required => self.objects.push(real.to_owned()),
            Kind::Elf => self.optional_objects.push(real.to_owned()),
            Kind::Script {
                interpreter,
                through_env,
            } if host::is_program(real) => {
                if host::is_program(&interpreter) {
                    self.add_file(&interpreter, required)?;
                }
                self.interpreters.extend(through_env);
            }
            Kind::Script { .. } | Kind::Data => {}
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<(), Error> {
        // These come last, so that an interpreter which the user chose wins over the host's PATH.
        let mut tried = BTreeSet::new();
        while let Some(name) = self.interpreters.pop_first() {
            if find_in_guest(self.tree, &name).is_none()
                && let Some(path) = host::find(&name)
                && tried.insert(name)
            {
                self.add_program(&path::absolute(&path).cannot("resolve", &path)?)?;
            }
        }
        let required = needs::libraries(&mem::take(&mut self.objects))?;
        if let Some(name) = required.missing.first() {
            return Err(Error::MissingLibrary(name.clone()));
        }
        let optional = needs::libraries(&self.optional_objects)?;
        for library in required.found.union(&optional.found) {
            self.tree.mirror(library).cannot("copy", library)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    fn import(wanted: &Path) -> Result<Tree, Error> {
        let mut tree = Tree::default();
        let mut importer = Importer::new(&mut tree);
        importer.add_wanted(wanted)?;
        importer.finish()?;
        Ok(tree)
    }

    fn has_loader(tree: &Tree) -> bool {
        tree.lookup(Path::new("/lib64/ld-linux-x86-64.so.2"))
            .is_some()
    }

    #[test]
    fn a_script_brings_its_interpreter_and_goes_on_the_path() {
        let dir = tempfile::tempdir().unwrap();
        let script = dir.path().join("hello");
        fs::write(&script, "#!/usr/bin/env bash\n").unwrap();
        fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();

        let tree = import(&script).unwrap();
        assert_eq!(find_in_guest(&tree, "hello"), script.canonicalize().ok());
        assert!(find_in_guest(&tree, "bash").is_some());
        assert!(has_loader(&tree));
    }

    #[test]
    fn a_folder_brings_libraries_and_linked_files_but_no_linked_folders() {
        let dir = tempfile::tempdir().unwrap();
        fs::copy("/bin/true", dir.path().join("plugin.so")).unwrap();
        symlink("/etc/passwd", dir.path().join("file")).unwrap();
        symlink("/var", dir.path().join("folder")).unwrap();
        symlink("nowhere", dir.path().join("dangling")).unwrap();

        let tree = import(dir.path()).unwrap();
        assert!(has_loader(&tree));
        assert!(tree.lookup(&dir.path().join("file")).is_some());
        assert!(tree.lookup(Path::new("/var/lib")).is_none());
    }

    #[test]
    fn what_cannot_be_copied_is_refused() {
        assert!(matches!(
            import(Path::new("no-such-thing")),
            Err(Error::NotFound(_))
        ));
        for path in ["/", "/proc/cpuinfo", "/dev/null"] {
            assert!(
                matches!(import(Path::new(path)), Err(Error::NotCopyable(_))),
                "{path}"
            );
        }
    }
}
