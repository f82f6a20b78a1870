//! A plan as `plan -o json` gives it. `docs/cli.md` states the format; the other forms are drawn from the same value.

use serde::Serialize;

use super::Outcome;
use crate::model::api::DeploymentRef;
use crate::model::crd::diff::{self, Change};
use crate::model::finding::{Class, Finding, add_new};
use crate::model::version::Version;
use crate::model::workload::VersionFrom;
use crate::plan::check::Effect;
use crate::plan::karpenter::advice;
use crate::plan::migration::Purpose;
use crate::plan::standing::{self, Standing};
use crate::plan::{CrdPlan, DryRun, State};

/// What becomes of a CRD in the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Create,
    Update,
    /// Only labels and annotations change.
    Adopt,
    None,
    /// It is of a newer release, and stays.
    Ahead,
    /// It is someone else's.
    Leave,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    Unchanged,
    Changes,
    Blocked,
    Failed,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub schema_version: u32,
    pub sync: String,
    pub outcome: Verdict,
    /// Whether the controller already runs a release that the CRDs are older than.
    pub stale: bool,
    pub deployment: Option<DeploymentRef>,
    pub controller_version: Option<Version>,
    pub version_from: Option<VersionFrom>,
    pub installed_version: Option<Version>,
    pub target_version: Option<Version>,
    pub source: Option<String>,
    pub supported_kubernetes: Option<[String; 2]>,
    pub manifests_checked: Option<usize>,
    pub route: Vec<Version>,
    pub dry_run: DryRun,
    pub crds: Vec<CrdSummary>,
    pub blockers: Vec<Finding>,
    pub warnings: Vec<Finding>,
    /// What `sync` has done.
    pub done: Vec<Done>,
    /// Whether it is the wanted release that the CRDs are stale for, so that their changes are what the controller lacks.
    #[serde(skip)]
    pub runs_target: bool,
}

#[derive(Debug, Serialize)]
pub struct Done {
    pub reason: &'static str,
    pub message: String,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CrdSummary {
    pub name: String,
    pub state: State,
    pub action: Action,
    pub release: Option<Version>,
    pub changes: Vec<Change>,
    pub objects_to_migrate: usize,
    #[serde(rename = "objectsToMend")]
    pub objects_to_fix: usize,
    #[serde(skip)]
    pub kind: String,
    #[serde(skip)]
    pub migrates: bool,
}

/// The installed release, those to run on the way, and the wanted one. Empty if there is none on the way.
pub fn route(outcome: &Outcome) -> Vec<Version> {
    let mut on_the_way = Vec::new();
    add_new(&mut on_the_way, outcome.problems.iter().flat_map(|problem| problem.intermediate_versions.to_vec()));
    on_the_way.sort();
    if outcome.installed <= outcome.target {
        on_the_way.retain(|version| Some(version) < outcome.target.as_ref());
    }
    if on_the_way.is_empty() {
        return on_the_way;
    }
    let mut route: Vec<_> = outcome.installed.iter().chain(&on_the_way).chain(&outcome.target).cloned().collect();
    route.dedup();
    route
}

fn action(crd: &CrdPlan) -> Action {
    let differs = crd
        .live
        .as_ref()
        .is_some_and(|live| live.def.digest != crd.goal.digest || live.def.conversion != crd.goal_conversion);
    match crd.state {
        State::NotOurs | State::Claimed => Action::Leave,
        State::Absent | State::Terminating => Action::Create,
        _ if differs => Action::Update,
        State::Ahead | State::AheadIncompatible => Action::Ahead,
        _ if crd.write.is_some() => Action::Adopt,
        _ => Action::None,
    }
}

impl CrdSummary {
    fn new(outcome: &Outcome, crd: &CrdPlan) -> Self {
        let (action, live) = (action(crd), crd.live.as_ref().map(|live| &*live.def));
        let changes = match action {
            Action::Create | Action::Update | Action::Leave => diff::changes(live, &crd.goal, &crd.goal_conversion),
            Action::Adopt | Action::None | Action::Ahead => Vec::new(),
        };
        let moves_storage = crd.managed_live().is_some_and(|live| live.def.storage() != crd.goal.storage());
        let migrates = moves_storage
            || crd
                .migration
                .as_ref()
                .is_some_and(|one| one.purpose != Purpose::WithWrite || one.live.proof().is_none());
        let scan = outcome
            .inspection
            .scans
            .iter()
            .find(|scan| live.and_then(|live| live.objects()).as_ref() == Some(&scan.resource));
        let results = scan.iter().flat_map(|scan| &scan.results);
        Self {
            name: crd.wanted.name.clone(),
            state: outcome.state_of(crd),
            action,
            release: if crd.state.is_ahead() { outcome.installed.clone() } else { outcome.target.clone() },
            changes,
            objects_to_migrate: if migrates { scan.map_or(0, |scan| scan.objects) } else { 0 },
            objects_to_fix: results
                .filter(|result| result.check.effect == Effect::FixManagedFields)
                .map(|result| result.count)
                .sum(),
            kind: crd.wanted.kind.clone(),
            migrates,
        }
    }

    pub fn changes_something(&self) -> bool {
        matches!(self.action, Action::Create | Action::Update | Action::Adopt)
            || self.migrates
            || self.objects_to_fix > 0
    }
}

impl Summary {
    pub fn new(sync: &str, outcome: &Outcome) -> Self {
        let crds: Vec<_> = outcome.crds().iter().map(|crd| CrdSummary::new(outcome, crd)).collect();
        // What follows the controller stops nothing.
        let (pending, blockers): (Vec<_>, Vec<_>) =
            outcome.problems.iter().cloned().partition(|problem| problem.reason.class() == Class::Pending);
        let cluster = outcome.cluster.as_ref();
        let workload = cluster.and_then(|cluster| cluster.workload()).filter(|_| !outcome.is_offline);
        let running = match workload {
            Some(workload) => workload.running(),
            None => cluster.and_then(|cluster| cluster.helm_record.as_ref()).and(outcome.target.as_ref()),
        };
        let runs_target = running.is_some() && running == outcome.target.as_ref();
        let supported = cluster
            .zip(outcome.target.as_ref())
            .and_then(|(cluster, target)| advice::supported_kubernetes(cluster, target));
        let detected = workload.and_then(|workload| workload.version.clone().ok());
        Self {
            schema_version: 1,
            sync: sync.to_owned(),
            outcome: match blockers.first().map(|blocker| blocker.reason.class()) {
                Some(Class::Blocked | Class::Waiting) => Verdict::Blocked,
                Some(_) => Verdict::Failed,
                None if crds.iter().any(CrdSummary::changes_something) => Verdict::Changes,
                None => Verdict::Unchanged,
            },
            stale: match runs_target {
                true => cluster.is_some_and(|cluster| standing::of(cluster, outcome.crds()) == Standing::Stale),
                false => {
                    outcome.installed.as_ref().zip(running).is_some_and(|(installed, running)| installed < running)
                }
            },
            runs_target,
            supported_kubernetes: supported.map(|(oldest, newest)| [oldest, newest].map(|minor| format!("1.{minor}"))),
            manifests_checked: outcome.manifests,
            done: Vec::new(),
            deployment: workload.map(|workload| workload.reference()),
            version_from: detected.as_ref().map(|(_, from)| *from),
            controller_version: detected.map(|(version, _)| version),
            installed_version: outcome.installed.clone(),
            target_version: outcome.target.clone(),
            source: outcome.source.as_ref().map(|source| source.address.clone()),
            route: route(outcome),
            dry_run: outcome.plan.as_ref().map_or(DryRun::NotNeeded, |plan| plan.dry_run),
            crds,
            blockers,
            warnings: [pending, outcome.all_warnings()].concat(),
        }
    }

    /// For `--strict`.
    pub fn block_on_warnings(&mut self) {
        if !self.warnings.is_empty() && self.outcome != Verdict::Failed {
            self.outcome = Verdict::Blocked;
        }
    }

    /// Turns the last plan of a `sync`, which has nothing left to do, into its result.
    pub fn after(mut self, done: Vec<Done>) -> Self {
        if self.outcome == Verdict::Unchanged && !done.is_empty() {
            self.outcome = Verdict::Changes;
        }
        Self { done, ..self }
    }

    pub fn exit_status(&self) -> u8 {
        match self.blockers.first() {
            Some(first) => first.reason.exit_status(),
            None if self.outcome == Verdict::Blocked => 3,
            None => 0,
        }
    }
}
