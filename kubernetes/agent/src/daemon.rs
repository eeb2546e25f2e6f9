//! Asks the daemon through the `underpass` command, as an operator would.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::process::Command;

#[derive(Deserialize)]
struct Status {
    targets: Vec<Target>,
}

#[derive(Deserialize)]
struct Target {
    name: String,
    kubernetes: Option<IgnoredAny>,
}

/// The command's output, or its complaint.
async fn run(command: &mut Command) -> Result<String, String> {
    let output =
        (command.output().await).map_err(|error| format!("cannot run underpass: {error}"))?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    match output.status.success() {
        true => Ok(text(&output.stdout)),
        false => Err(text(&output.stderr)),
    }
}

/// The containers of pods. Whatever else an operator has attached is left alone.
pub async fn attached() -> Result<BTreeSet<String>, String> {
    let json = run(Command::new("underpass").args(["status", "--json"])).await?;
    let status: Status = serde_json::from_str(&json).map_err(|error| error.to_string())?;
    let in_pods = status
        .targets
        .into_iter()
        .filter(|it| it.kubernetes.is_some());
    Ok(in_pods.map(|target| target.name).collect())
}

pub async fn attach(name: &str, cgroup: &Path, options: &[String]) -> Result<String, String> {
    let mut command = Command::new("underpass");
    command.args(["attach", "--pod", name, "--cgroup"]);
    run(command.arg(cgroup).args(options)).await
}

pub async fn detach(name: &str) -> Result<String, String> {
    run(Command::new("underpass").args(["detach", "--container", name])).await
}
