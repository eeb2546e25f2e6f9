//! Watches one node's labelled pods, and keeps the daemon's attachments in step with them.

mod cgroups;
mod daemon;
mod pods;
mod reconcile;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use tokio::sync::Notify;
use tokio::time::timeout;

use pods::Watch;
use reconcile::Reconciler;

/// With no news of a pod it looks this often, since the daemon may have lost or refused a target.
const INTERVAL: Duration = Duration::from_secs(15);

/// Attaches the containers of labelled pods to this node's underpass daemon
#[derive(Parser)]
#[command(version)]
struct Args {
    /// The name of this node
    #[arg(long)]
    node: String,

    /// A namespace whose pods may opt in; repeatable
    #[arg(long = "namespace", value_name = "NAME")]
    namespaces: Vec<String>,

    /// Further options for `underpass attach`
    #[arg(last = true)]
    options: Vec<String>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let args = Args::parse();
    let client = match kube::Client::try_default().await {
        Ok(client) => client,
        Err(error) => {
            eprintln!("cannot find the API server: {error}");
            return ExitCode::FAILURE;
        }
    };
    let changed = Arc::new(Notify::new());
    let watch = |namespace| Watch::start(client.clone(), &args.node, namespace, changed.clone());
    let watches = Vec::from_iter(args.namespaces.into_iter().map(watch));
    let mut reconciler = Reconciler::new(args.options);
    loop {
        let namespaces = watches
            .iter()
            .map(|it| (it.namespace.clone(), it.containers()));
        reconciler.apply(&namespaces.collect()).await;
        let _ = timeout(INTERVAL, changed.notified()).await;
    }
}
