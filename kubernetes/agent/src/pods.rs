//! The running containers of one namespace's labelled pods on this node.

use std::future::ready;
use std::sync::Arc;

use futures_util::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::runtime::reflector::{self, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use tokio::sync::Notify;

const OPT_IN: &str = "underpass/accelerate=true";

#[derive(Clone, Debug, PartialEq)]
pub struct Container {
    /// `NAMESPACE/POD/CONTAINER`
    pub name: String,
    pub pod_uid: String,
    /// The runtime's. It changes when the container restarts.
    pub id: String,
}

pub struct Watch {
    pub namespace: String,
    store: Store<Pod>,
}

/// Sidecars are among the init containers. A debugging container has not opted in.
fn running(pod: &Pod) -> Vec<Container> {
    let container = |status: &ContainerStatus| {
        status.state.as_ref()?.running.as_ref()?;
        let (_runtime, id) = status.container_id.as_ref()?.split_once("://")?;
        Some(Container {
            name: format!("{}/{}/{}", pod.namespace()?, pod.name_any(), status.name),
            pod_uid: pod.uid()?,
            id: id.into(),
        })
    };
    let lists =
        (pod.status.iter()).flat_map(|it| [&it.container_statuses, &it.init_container_statuses]);
    lists.flatten().flatten().filter_map(container).collect()
}

impl Watch {
    pub fn start(client: Client, node: &str, namespace: String, changed: Arc<Notify>) -> Self {
        let (store, writer) = reflector::store();
        let own = watcher::Config::default().fields(&format!("spec.nodeName={node}"));
        let events = watcher(
            Api::<Pod>::namespaced(client, &namespace),
            own.labels(OPT_IN),
        );
        let name = namespace.clone();
        let note = move |event: watcher::Result<_>| {
            match event.map_err(|error| error.to_string()) {
                Ok(_) => changed.notify_one(),
                Err(cause) => {
                    eprintln!("cannot watch {name:?}, so its attachments stay: {cause:?}")
                }
            }
            ready(())
        };
        tokio::spawn(events.default_backoff().reflect(writer).for_each(note));
        Self { namespace, store }
    }

    /// As they were last seen, or `None` if the API server has never listed them.
    pub fn containers(&self) -> Option<Vec<Container>> {
        self.store.wait_until_ready().now_or_never()?.ok()?;
        Some(
            self.store
                .state()
                .iter()
                .flat_map(|pod| running(pod))
                .collect(),
        )
    }
}
