//! A plan as `plan -o json` gives it. `docs/plan.md` states the format; the text form is drawn from the same value.

use serde::Serialize;

use crate::engine::Outcome;
use crate::model::api::DeploymentRef;
use crate::model::crd::diff::{self, Change};
use crate::model::finding::{Class, Finding};
use crate::model::version::Version;
use crate::observe::VersionFrom;
use crate::plan::Action;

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
    pub deployment: Option<DeploymentRef>,
    pub controller_version: Option<Version>,
    pub version_from: Option<VersionFrom>,
    pub installed_version: Option<Version>,
    pub target_version: Option<Version>,
    pub source: Option<String>,
    pub route: Vec<String>,
    pub crds: Vec<CrdSummary>,
    pub blockers: Vec<Finding>,
    pub warnings: Vec<Finding>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CrdSummary {
    pub name: String,
    pub action: Action,
    pub release: Version,
    pub changes: Vec<Change>,
    pub objects_to_migrate: usize,
    pub objects_to_mend: usize,
    #[serde(skip)]
    pub migrates: bool,
}

/// The installed release, the stops, and the wanted release; empty if there is no stop.
pub fn route(outcome: &Outcome) -> Vec<String> {
    let [start, end] =
        [&outcome.installed, &outcome.seen.target].map(|version| version.as_ref().map(Version::to_string));
    let mut route: Vec<_> = start.into_iter().chain(outcome.plan.stops.clone()).chain(end).collect();
    route.dedup();
    if outcome.plan.stops.is_empty() { Vec::new() } else { route }
}

impl Summary {
    pub fn new(sync: &str, outcome: &Outcome) -> Self {
        let crds = outcome.plan.crds.iter().zip(&outcome.census).map(|(crd, census)| {
            let live = crd.live.as_ref().map(|live| &*live.def);
            let conversion = crd.write.as_ref().map(|write| &write.conversion.value);
            let conversion = conversion.or(live.filter(|_| crd.action != Action::Update).map(|live| &live.conversion));
            let differs = matches!(crd.action, Action::Create | Action::Update | Action::Leave);
            CrdSummary {
                name: crd.wanted.name.clone(),
                action: crd.action,
                release: crd.release.clone(),
                changes: if differs {
                    diff::changes(live, &crd.wanted, conversion.unwrap_or(&crd.wanted.conversion))
                } else {
                    Vec::new()
                },
                objects_to_migrate: census.to_migrate,
                objects_to_mend: census.to_mend,
                migrates: crd.migration.is_some(),
            }
        });
        let (crds, blockers): (Vec<_>, _) = (crds.collect(), outcome.problems());
        let workload = outcome.seen.workload.as_ref();
        let detected = workload.and_then(|workload| workload.version.clone().ok());
        Self {
            schema_version: 1,
            sync: sync.to_owned(),
            outcome: match blockers.first().map(|blocker| blocker.reason.class()) {
                Some(Class::Blocked | Class::Waiting) => Verdict::Blocked,
                Some(_) => Verdict::Failed,
                None if outcome.plan.has_work() || crds.iter().any(|crd| crd.objects_to_mend > 0) => Verdict::Changes,
                None => Verdict::Unchanged,
            },
            deployment: workload.map(|workload| workload.reference()),
            version_from: detected.as_ref().map(|(_, from)| *from),
            controller_version: detected.map(|(version, _)| version),
            installed_version: outcome.installed.clone(),
            target_version: outcome.seen.target.clone(),
            source: outcome.seen.catalog.as_ref().map(|catalog| catalog.location.to_string()),
            route: route(outcome),
            crds,
            blockers,
            warnings: outcome.plan.warnings.clone(),
        }
    }
}
