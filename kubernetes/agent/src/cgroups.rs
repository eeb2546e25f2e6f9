//! Finds a container's cgroup. Each runtime names it after its id, within one named after its pod.

use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::pods::Container;

/// A kubelet that itself runs in a container has its pods this deep.
const MAX_DEPTH: usize = 7;

fn has_word(folder: Option<&Path>, word: &str) -> bool {
    let name = folder.and_then(Path::file_name).unwrap_or_default();
    // systemd gives a dash a meaning of its own, so the kubelet replaces those in a uid.
    !word.is_empty() && name.to_string_lossy().replace('_', "-").contains(word)
}

pub fn find(root: &Path, container: &Container) -> Option<PathBuf> {
    let is_own = |path: &PathBuf| {
        // CRI-O's monitor for the container is no part of it.
        let is_monitor = has_word(Some(path), "conmon");
        has_word(path.parent(), &container.pod_uid)
            && has_word(Some(path), &container.id)
            && !is_monitor
    };
    let folders = WalkDir::new(root).max_depth(MAX_DEPTH).into_iter();
    let folders = folders.filter_entry(|entry| entry.file_type().is_dir());
    let matches = folders.flatten().map(DirEntry::into_path).filter(is_own);
    // Anything deeper may have been made by a container, in its own cgroup.
    matches.min_by_key(|path| path.components().count())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_layout_gives_the_containers_own_cgroup() {
        let container = Container {
            name: String::new(),
            pod_uid: "12-34".into(),
            id: "abc".into(),
        };
        for own in [
            "kubepods/burstable/pod12-34/abc",
            "kubepods.slice/kubepods-pod12_34.slice/cri-containerd-abc.scope",
            "kubepods.slice/kubepods-pod12_34.slice/crio-abc.scope",
        ] {
            let root = tempfile::tempdir().unwrap();
            for other in [
                "kubepods/pod99/abc",
                "kubepods/pod99/def/pod12-34/abc",
                "kubepods.slice/kubepods-pod12_34.slice/crio-conmon-abc.scope",
                own,
            ] {
                std::fs::create_dir_all(root.path().join(other)).unwrap();
            }
            assert_eq!(find(root.path(), &container), Some(root.path().join(own)));
        }
    }
}
