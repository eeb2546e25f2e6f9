//! One invocation: plans the cases, has them run, and gathers the report.

use nix::unistd::geteuid;

use crate::Error;
use crate::analysis::{self, Clock};
use crate::case::{Case, Recipe, Role};
use crate::experiments::{self, Context, Experiment};
use crate::host::Host;
use crate::model::{self, Assumption};
use crate::plan::{Plan, Run};
use crate::policy::Policy;
use crate::progress::Progress;
use crate::report::{Findings, Method, Outcome, Report, Row, SCHEMA};
use crate::runner::Runner;
use crate::settings::{Settings, Subject};
use crate::venue::{self, Venue};
use crate::workloads::Workloads;

type Chosen = Vec<(&'static Experiment, Vec<Case>)>;

/// A case that can run. `experiment` is its place in [`Chosen`].
struct Entry<'a> {
    experiment: usize,
    label: String,
    case: &'a Case,
}

/// All that runs on one machine, with isolation either on or off.
struct Pass<'a> {
    isolation: bool,
    transition: (f64, &'static str),
    /// With their runs. A null call comes first if the model needs it.
    recipes: Vec<(&'a Recipe, Vec<(Role, Run)>)>,
    labels: Vec<String>,
}

pub fn run(settings: &Settings) -> Result<Report, Error> {
    let host = Host::inspect();
    let method = venue::choose(settings, &host)?;
    let (counting, here) = (
        method == Method::Emulated,
        matches!(method, Method::Here { .. }),
    );
    let policy = settings.policy.unwrap_or(Policy::Model);
    let workloads = Workloads::unpack().map_err(Error::Unpack)?;
    let context = Context {
        workloads: &workloads,
        counting,
        isa: settings.isa,
        quick: settings.quick,
        policy,
        has_disk: !here || settings.disk.is_some(),
        interface: if here {
            settings.interface.as_deref()
        } else {
            Some("lo")
        },
        is_root: !here || geteuid().is_root(),
    };
    let chosen: Chosen = match &settings.subject {
        Subject::Experiments(list) => list.iter().map(|&it| (it, (it.cases)(&context))).collect(),
        Subject::Command(words) => vec![experiments::own_command(&context, words)],
    };
    let (on_host, in_venue) = entries(&chosen);
    let null_call = experiments::null_call(&context).ok();
    let null_call = null_call.as_ref().filter(|_| counting);

    let isolations = match settings.isolation {
        _ if in_venue.is_empty() => vec![],
        _ if here => vec![host.isolated],
        _ if settings.unmitigated => vec![false],
        Some(isolation) => vec![isolation],
        None => vec![true, false],
    };
    let passes: Vec<_> = isolations
        .into_iter()
        .map(|isolation| {
            let given = settings
                .transition_cycles
                .map(|cycles| (cycles.into(), "as given"));
            let transition = given.unwrap_or_else(|| model::transition(isolation, host.isolated));
            Pass::new(&in_venue, null_call, isolation, transition, method, policy)
        })
        .collect();
    let labels = on_host.iter().map(|entry| &entry.label);
    let labels = labels.chain(passes.iter().flat_map(|pass| &pass.labels));
    let progress = Progress::new(labels.cloned().collect());

    let mut rows: Vec<Vec<Row>> = chosen.iter().map(|_| Vec::new()).collect();
    let mut record = |entry: &Entry, isolation, outcome| {
        rows[entry.experiment].push(entry.row(isolation, outcome));
    };
    for entry in &on_host {
        record(entry, host.isolated, capture(settings, entry.case)?);
        progress.advance();
        progress.check()?;
    }
    let venue = Venue {
        settings,
        method,
        workloads: &workloads,
    };
    let mut assumptions = Vec::new();
    for pass in passes {
        let (assumption, outcomes) = pass.run(&venue, null_call.is_some(), &progress)?;
        assumptions.extend(assumption);
        let mut outcomes = outcomes.into_iter();
        for entry in &in_venue {
            let outcome = skipped(entry.case).or_else(|| outcomes.next());
            record(
                entry,
                pass.isolation,
                outcome.expect("each recipe has an outcome"),
            );
        }
    }

    let findings = |((experiment, _), rows): (&(&Experiment, _), Vec<Row>)| Findings {
        name: experiment.name,
        title: experiment.title,
        operation: experiment.operation,
        note: experiment.note,
        figures: (experiment.figures)(&rows),
        rows,
    };
    Ok(Report {
        schema: SCHEMA,
        cpu: host.cpu,
        method,
        kernel: if here {
            host.kernel
        } else {
            settings.kernel.to_string()
        },
        policy: policy.name().into(),
        quick: settings.quick,
        unmitigated: settings.unmitigated,
        assumptions,
        experiments: chosen.iter().zip(rows).map(findings).collect(),
    })
}

/// The cases that need only the real CPU, and those that need the module.
fn entries(chosen: &Chosen) -> (Vec<Entry<'_>>, Vec<Entry<'_>>) {
    let entries = chosen
        .iter()
        .enumerate()
        .flat_map(|(index, (experiment, cases))| {
            cases.iter().map(move |case| Entry {
                experiment: index,
                label: format!("{}: {} {}", experiment.name, case.series, case.point)
                    .trim_end()
                    .into(),
                case,
            })
        });
    entries.partition(|entry| chosen[entry.experiment].0.in_ring_3())
}

fn skipped(case: &Case) -> Option<Outcome> {
    let reason = case.recipe.as_ref().err()?.to_string();
    Some(Outcome::Skipped { reason })
}

fn capture(settings: &Settings, case: &Case) -> Result<Outcome, Error> {
    let recipe = match &case.recipe {
        Ok(recipe) => recipe,
        Err(reason) => {
            return Ok(Outcome::Skipped {
                reason: reason.to_string(),
            });
        }
    };
    let runner = Runner::new(&settings.executable, &Plan::default())?;
    Ok(analysis::slowdown(
        runner.capture(&recipe.work, &recipe.fixtures),
    ))
}

impl Entry<'_> {
    fn row(&self, isolation: bool, outcome: Outcome) -> Row {
        Row {
            series: self.case.series.clone(),
            point: self.case.point.clone(),
            isolation,
            outcome,
        }
    }
}

impl<'a> Pass<'a> {
    fn new(
        entries: &[Entry<'a>],
        null_call: Option<&'a Recipe>,
        isolation: bool,
        transition: (f64, &'static str),
        method: Method,
        policy: Policy,
    ) -> Self {
        let mut options = match policy {
            Policy::Eager => vec!["--eager".to_owned()],
            _ => vec![format!("--policy={}", policy.name())],
        };
        let rounds = match method {
            Method::Here { rounds } | Method::Kvm { rounds } => rounds,
            Method::Emulated => 1,
        };
        if method == Method::Emulated && policy == Policy::Model {
            // A guest's nanosecond is a modelled cycle, so the policy chooses for that machine.
            options.push(format!("--transition-ns={}", transition.0));
        }

        let mut pass = Self {
            isolation,
            transition,
            recipes: Vec::new(),
            labels: Vec::new(),
        };
        let cases = entries
            .iter()
            .filter_map(|entry| Some((entry.case.recipe.as_ref().ok()?, &*entry.label)));
        let state = if isolation { "on" } else { "off" };
        for (recipe, label) in null_call
            .map(|recipe| (recipe, "boot"))
            .into_iter()
            .chain(cases)
        {
            let runs = recipe.runs(rounds, &options);
            pass.labels
                .extend(runs.iter().map(|_| format!("{label}, isolation {state}")));
            pass.recipes.push((recipe, runs));
        }
        pass
    }

    fn run(
        &self,
        venue: &Venue,
        has_null_call: bool,
        progress: &Progress,
    ) -> Result<(Option<Assumption>, Vec<Outcome>), Error> {
        let runs = self.recipes.iter().flat_map(|(_, runs)| runs);
        let runs = runs.map(|(_, run)| run.clone()).collect();
        let mut answers = venue.carry_out(runs, self.isolation, progress)?.into_iter();
        let mut outcome = |(recipe, runs): &(&Recipe, Vec<(Role, Run)>), clock| {
            let roles = runs.iter().map(|(role, _)| *role);
            analysis::outcome(recipe, &roles.zip(&mut answers).collect::<Vec<_>>(), clock)
        };

        let (null_call, recipes) = self.recipes.split_at(has_null_call.into());
        let instructions = null_call
            .first()
            .and_then(|it| outcome(it, Clock::Instructions(None)).native());
        let assumption = instructions.map(|transition_instructions| Assumption {
            isolation: self.isolation,
            transition_cycles: self.transition.0,
            origin: self.transition.1,
            transition_instructions,
        });
        let clock = match venue.method {
            Method::Emulated => Clock::Instructions(assumption),
            _ => Clock::Wall,
        };
        let outcomes = recipes
            .iter()
            .map(|recipe| outcome(recipe, clock))
            .collect();
        Ok((assumption, outcomes))
    }
}
