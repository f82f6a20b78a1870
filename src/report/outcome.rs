//! How a pass ended. Every report is made from this.

use std::time::Instant;

use super::Inspection;
use crate::model::finding::{Class, Finding, Reason, add_new, counted};
use crate::model::manifest::Manifests;
use crate::model::version::Version;
use crate::plan::{self, ClusterState, CrdPlan, Plan, Snapshot, State, lag, manifests, read_failure};

#[derive(Clone, Debug)]
pub struct SourceState {
    pub address: String,
    pub is_remote: bool,
    /// Set when it did not give the wanted release, and the installed CRDs stood in for that.
    pub failure: Option<Finding>,
}

#[derive(Clone, Default)]
pub struct Outcome {
    /// Absent if the API server did not answer.
    pub cluster: Option<ClusterState>,
    pub target: Option<Version>,
    pub source: Option<SourceState>,
    /// The last plan, which after a pass that went through has nothing left to do.
    pub plan: Option<Plan>,
    pub inspection: Inspection,
    /// All that keeps the CRDs from being ready, the weightiest first.
    pub problems: Vec<Finding>,
    pub warnings: Vec<Finding>,
    /// Warnings about a change, which the next pass will not bring up again.
    pub notices: Vec<Finding>,
    /// Whether the cluster is only assumed, from a release and manifests.
    pub is_offline: bool,
    /// How many manifests were checked, if that was asked for.
    pub manifests: Option<usize>,
    /// Whether the pass has executed a step.
    pub has_written: bool,
    /// The release that the installed CRDs are of.
    pub installed: Option<Version>,
    /// How many CRDs the controller is ahead of, where the pass could tell.
    pub behind: Option<usize>,
    /// The namespaces whose Services the plan rests on.
    pub service_namespaces: Vec<String>,
    /// When a write that was put off is due.
    pub retry_at: Option<Instant>,
}

impl Outcome {
    pub fn unobserved(problem: Finding) -> Self {
        Self { problems: vec![problem], ..Self::default() }
    }

    pub fn unplanned(cluster: ClusterState, source: Option<SourceState>, problem: Finding) -> Self {
        let mut warnings = cluster.deployment.warnings.clone();
        if problem.reason == Reason::DeploymentNotFound {
            warnings.extend(read_failure::orphaned_webhook(&cluster));
        }
        // While it is unclear which version runs, the last count stands.
        let is_unclear = matches!(problem.reason, Reason::DeploymentAmbiguous | Reason::VersionUnknown);
        Self {
            target: plan::release::target(&cluster).ok(),
            behind: (!is_unclear).then(|| lag::by_records(&cluster)),
            cluster: Some(cluster),
            source,
            warnings,
            ..Self::unobserved(problem)
        }
    }

    /// `stopped_by` is what cut the plan's step short.
    pub fn planned(
        snapshot: Snapshot,
        plan: Plan,
        source: SourceState,
        installed: Option<Version>,
        stopped_by: Vec<Finding>,
        inspection: Inspection,
    ) -> Self {
        let mut findings = plan.findings.clone();
        findings.append(inspection.findings.clone());
        let mut problems = stopped_by;
        add_new(&mut problems, findings.blockers.into_iter().chain(findings.faults));
        problems.sort_by_key(weight);
        // What only waits for the controller is no news beside something that is in its way.
        if problems.first().is_some_and(|first| first.reason.class() == Class::Blocked) {
            problems.retain(|problem| problem.reason.class() != Class::Pending);
        }
        let mut warnings = snapshot.deployment.warnings.clone();
        warnings.extend(source.failure.as_ref().map(source_failing));
        add_new(&mut warnings, findings.warnings);
        Self {
            target: Some(snapshot.target().clone()),
            behind: Some(lag::by_plan(&snapshot, &plan.crds, installed.as_ref())),
            service_namespaces: snapshot.facts.services.into_keys().collect(),
            cluster: Some(snapshot.cluster),
            source: Some(source),
            plan: Some(plan),
            inspection,
            problems,
            warnings,
            notices: findings.notices,
            is_offline: false,
            manifests: None,
            has_written: false,
            installed,
            retry_at: None,
        }
    }

    /// Adds whether the wanted release would take these manifests.
    pub fn check_manifests(&mut self, all: &Manifests) {
        let (Some(cluster), Some(plan), Some(target)) = (&self.cluster, &self.plan, &self.target) else { return };
        let manifests::Checked { findings, count } = manifests::check(cluster, &plan.crds, target, all);
        // With no cluster, the plan has taken the manifests for stored objects, and may have named the same field.
        let drops_field = |loss: &Finding| {
            let mut dropped = findings.blockers.iter().filter(|blocker| blocker.reason == Reason::ManifestFieldDropped);
            loss.file.is_some() && dropped.any(|blocker| (&blocker.object, &blocker.file) == (&loss.object, &loss.file))
        };
        self.problems.retain(|problem| problem.reason != Reason::ValueWouldBeLost || !drops_field(problem));
        self.problems.extend(findings.blockers);
        self.problems.sort_by_key(weight);
        self.warnings.extend(findings.warnings);
        self.manifests = Some(count);
    }

    pub fn retrying_at(self, retry_at: Option<Instant>) -> Self {
        Self { retry_at, ..self }
    }

    pub fn crds(&self) -> &[CrdPlan] {
        self.plan.as_ref().map_or(&[], |plan| &plan.crds)
    }

    /// The plan's state of a CRD, unless the look at its objects has found worse.
    pub fn state_of(&self, crd: &CrdPlan) -> State {
        if self.inspection.stranded.contains(&crd.wanted.name) { State::Stranded } else { crd.state }
    }

    pub fn all_warnings(&self) -> Vec<Finding> {
        let mut all = self.warnings.clone();
        add_new(&mut all, self.notices.iter().cloned());
        all
    }

    /// The first problem, or else what is right.
    pub fn verdict(&self) -> (Reason, String) {
        if let Some(problem) = self.problems.first() {
            return (problem.reason, problem.to_string());
        }
        let target = self.target.as_ref().map(Version::to_string).unwrap_or_default();
        let ahead: Vec<_> =
            self.crds().iter().filter(|crd| crd.state.is_ahead()).map(|crd| crd.wanted.name.as_str()).collect();
        if ahead.is_empty() {
            return (Reason::InSync, self.in_sync_with(&target));
        }
        let newer = self.installed.as_ref().map_or("a newer release".into(), |release| format!("release {release}"));
        let how = "To take them back, set spec.downgrade to WhenLossless, or use --allow-downgrade";
        (Reason::CRDsAhead, format!("CRDs of {newer} are ahead of {target}, and stay: {}. {how}.", ahead.join(", ")))
    }

    /// It vouches only for the CRDs that the sync manages.
    fn in_sync_with(&self, target: &str) -> String {
        match self.crds().iter().filter(|crd| !crd.is_managed()).count() {
            0 => format!("The CRDs are those of release {target}."),
            all if all == self.crds().len() => format!("No CRD of release {target} is ours to write."),
            some => {
                format!("The CRDs are those of release {target}, except for {} left to others.", counted(some, "CRD"))
            }
        }
    }
}

/// What a person can act on comes first, and the cause before what follows from it.
fn weight(problem: &Finding) -> u8 {
    match (problem.reason, problem.reason.class()) {
        (_, Class::Usage) => 0,
        (Reason::Suspended, _) => 2,
        (_, Class::Blocked) => 1,
        (_, Class::Broken) => 3,
        (_, Class::Waiting) => 4,
        (_, Class::Transient) => 5,
        (_, Class::Pending | Class::Notice) => 6,
    }
}

/// The warning for a source that fails while nothing needs it.
pub fn source_failing(cause: &Finding) -> Finding {
    let message =
        format!("The source fails, so the next upgrade would wait for it ({}): {}", cause.reason, cause.message);
    Finding::new(Reason::SourceFailing, message, &cause.remedy)
}
