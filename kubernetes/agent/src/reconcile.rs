//! Attaches what has opted in, and detaches what no longer has.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::pods::Container;
use crate::{cgroups, daemon};

const CGROUP_ROOT: &str = "/sys/fs/cgroup";

/// Each listed namespace, with its containers if they are known.
pub type Namespaces = BTreeMap<String, Option<Vec<Container>>>;

#[derive(Default)]
pub struct Reconciler {
    options: Vec<String>,
    /// Those that it has attached, and that still run.
    done: Vec<Container>,
    /// The failures of the latest round. One that repeats is not logged again.
    failures: BTreeSet<String>,
}

fn is_unwanted(name: &str, namespaces: &Namespaces) -> bool {
    match namespaces.get(name.split('/').next().unwrap_or_default()) {
        Some(Some(containers)) => containers.iter().all(|it| it.name != name),
        Some(None) => false,
        None => true,
    }
}

impl Reconciler {
    pub fn new(options: Vec<String>) -> Self {
        Self {
            options,
            ..Self::default()
        }
    }

    async fn attach(&mut self, container: &Container) -> Result<String, String> {
        let name = &container.name;
        let native = |cause: &str| format!("{name} runs natively: {cause}");
        let cgroup = cgroups::find(Path::new(CGROUP_ROOT), container);
        let cgroup = cgroup.ok_or_else(|| native("it has no cgroup on this node"))?;
        let answer = daemon::attach(name, &cgroup, &self.options).await;
        self.done.extend(answer.is_ok().then(|| container.clone()));
        answer.map_err(|cause| native(&cause))
    }

    async fn round(&mut self, namespaces: &Namespaces) -> Vec<Result<String, String>> {
        let attached = match daemon::attached().await {
            Ok(attached) => attached,
            Err(cause) => return vec![Err(cause)],
        };
        let mut answers = Vec::new();
        for name in attached.iter().filter(|it| is_unwanted(it, namespaces)) {
            answers.push(daemon::detach(name).await);
        }
        let wanted = Vec::from_iter(namespaces.values().flatten().flatten());
        // Attaching again would end the guard's back-off.
        (self.done).retain(|it| wanted.contains(&it) && attached.contains(&it.name));
        for container in wanted {
            if !self.done.contains(container) {
                answers.push(self.attach(container).await);
            }
        }
        answers
    }

    pub async fn apply(&mut self, namespaces: &Namespaces) {
        let earlier = std::mem::take(&mut self.failures);
        for answer in self.round(namespaces).await {
            let (Ok(line) | Err(line)) = &answer;
            if !earlier.contains(line) {
                eprintln!("{}", line.replace(char::is_control, " "));
            }
            self.failures.extend(answer.err());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_known_to_be_unwanted_is_detached() {
        let redis = Container {
            name: "known/redis/main".into(),
            pod_uid: String::new(),
            id: String::new(),
        };
        let namespaces =
            Namespaces::from([("known".into(), Some(vec![redis])), ("silent".into(), None)]);
        let names = [
            "known/redis/main",
            "known/gone/main",
            "silent/a/b",
            "unlisted/a/b",
        ];
        assert_eq!(
            names.map(|name| is_unwanted(name, &namespaces)),
            [false, true, false, true]
        );
    }
}
