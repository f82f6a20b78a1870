//! Builds a CRDSync's status, with conditions as kstatus reads them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;

use super::Outcome;
use crate::model::api::{CrdStatus, MigrationProgress, Status};
use crate::model::finding::{Class, Finding, Reason, shortened};
use crate::model::version::Version;
use crate::model::workload::{Rollout, Workload};
use crate::plan::{CrdPlan, Plan, State};

/// How many findings the status lists.
const IN_LIST: usize = 30;
const LONGEST_MESSAGE: usize = 4000;

/// What `plan --to` would say of the next minor release.
#[derive(Clone, Debug)]
pub enum Upgradeable {
    /// With what there is to know about it.
    Safe(Version, Vec<Finding>),
    Blocked(Version, Finding),
    NoNewerRelease,
    Unknown(Finding),
    /// The wanted release is not in place, so the one after it cannot be judged.
    NotChecked,
}

impl Upgradeable {
    pub fn of(next: Version, plan: &Plan) -> Self {
        let first_of =
            |wanted: fn(Class) -> bool| plan.findings.blockers.iter().find(|one| wanted(one.reason.class())).cloned();
        match (
            first_of(|class| matches!(class, Class::Blocked | Class::Waiting)),
            first_of(|class| class != Class::Pending),
        ) {
            (Some(blocker), _) => Self::Blocked(next, blocker),
            (None, Some(error)) => Self::Unknown(error),
            (None, None) => Self::Safe(next, plan.findings.notices.clone()),
        }
    }
}

impl Status {
    /// Keeps the time of a condition whose status stays, so that an unchanged status compares equal.
    fn set(&mut self, kind: &str, holds: Option<bool>, reason: Reason, message: &str) {
        let status = holds.map_or("Unknown", |holds| if holds { "True" } else { "False" });
        let since = self.condition(kind).filter(|old| old.status == status).map(|old| old.last_transition_time.clone());
        let now = || Time(Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default());
        let condition = Condition {
            type_: kind.into(),
            status: status.into(),
            reason: reason.to_string(),
            message: shortened(message, LONGEST_MESSAGE),
            observed_generation: self.observed_generation,
            last_transition_time: since.unwrap_or_else(now),
        };
        match self.conditions.iter_mut().find(|old| old.type_ == kind) {
            Some(old) => *old = condition,
            None => self.conditions.push(condition),
        }
    }

    fn set_state(&mut self, reason: Reason, message: &str) {
        let ready = matches!(reason, Reason::InSync | Reason::CRDsAhead);
        let stalled = matches!(reason.class(), Class::Blocked | Class::Broken | Class::Usage);
        self.set("Ready", Some(ready), reason, message);
        for (kind, holds) in [("Reconciling", !ready && !stalled), ("Stalled", stalled)] {
            self.set(kind, Some(holds), reason, if holds { message } else { "" });
        }
    }

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == kind)
    }

    /// Shows a pass that is under way. A blocker or an error that is only being checked again stays in view.
    pub fn set_working(
        &mut self,
        generation: Option<i64>,
        controller: Option<&Version>,
        migration: Option<MigrationProgress>,
    ) {
        let is_getting_on = migration.as_ref().is_some_and(|migration| migration.done > 0);
        let is_stalled = self.condition("Stalled").is_some_and(|stalled| stalled.status == "True");
        if !self.blockers.is_empty() && !is_getting_on && (is_stalled || migration.is_none()) {
            return;
        }
        self.observed_generation = generation;
        self.blockers.clear();
        if let Some(controller) = controller {
            self.controller_version = Some(controller.to_string());
        }
        match &migration {
            Some(MigrationProgress { crd, done, total }) => {
                self.set_state(Reason::Migrating, &format!("Migrating the objects of {crd}: {done} of {total}."));
            }
            None => self.set_state(Reason::Progressing, "Bringing the CRDs in step with the Deployment."),
        }
        self.migration = migration;
    }

    /// Shows how a pass ended. What it did not get to see stays as it was last seen.
    pub fn set_finished(&mut self, generation: Option<i64>, outcome: &Outcome, warnings: &[Finding]) {
        let (reason, message) = outcome.verdict();
        self.observed_generation = generation;
        self.set_state(reason, &message);
        self.blockers = outcome.problems.iter().take(IN_LIST).map(Into::into).collect();
        self.warnings = warnings.iter().take(IN_LIST).map(Into::into).collect();
        self.migration = None;
        if let Some(cluster) = &outcome.cluster {
            *self = std::mem::take(self).numbered_by(cluster.chart());
            self.chart = cluster.chart().map(str::to_owned);
            self.set_workload(cluster.workload());
        }
        if let (Some(plan), Some(target)) = (&outcome.plan, &outcome.target) {
            self.crd_version = outcome.installed.as_ref().map(Version::to_string);
            self.target_version = Some(target.to_string());
            self.crd_states = plan.crds.iter().map(|crd| crd_status(crd, outcome.state_of(crd), target)).collect();
        }
    }

    fn set_workload(&mut self, workload: Option<&Workload>) {
        self.deployment = workload.map(Workload::reference);
        self.controller_version = workload.and_then(Workload::running).map(Version::to_string);
        if workload.is_none_or(|workload| workload.rollout == Rollout::Finished) {
            self.rolled_out_version.clone_from(&self.controller_version);
        }
    }

    pub fn set_upgradeable(&mut self, upgradeable: &Upgradeable) {
        let (holds, reason, message) = match upgradeable {
            Upgradeable::Safe(next, notices) => {
                // Of the objects that share a hazard, the first stands for all.
                let groups = notices.chunk_by(|one, other| one.object.is_some() && one.remedy == other.remedy);
                let notices: String = groups.map(|group| format!(" {}", group[0].message)).collect();
                (Some(true), Reason::UpgradeSafe, format!("Nothing blocks release {next}.{notices}"))
            }
            Upgradeable::Blocked(next, blocker) => {
                (Some(false), blocker.reason, format!("Release {next} would be blocked: {blocker}"))
            }
            Upgradeable::NoNewerRelease => {
                (Some(true), Reason::NoNewerRelease, "The source shows no later minor release.".into())
            }
            Upgradeable::Unknown(cause) => (None, cause.reason, cause.to_string()),
            Upgradeable::NotChecked => (None, Reason::NotChecked, "The next release has not been checked yet.".into()),
        };
        self.set("Upgradeable", holds, reason, &message);
    }
}

fn crd_status(crd: &CrdPlan, state: State, target: &Version) -> CrdStatus {
    let release = if crd.state == State::Current { Some(target) } else { crd.known_release.as_ref() };
    CrdStatus {
        name: crd.wanted.name.clone(),
        state: state.to_string(),
        digest: crd.live.as_ref().map(|live| live.def.digest.clone()),
        release: release.map(Version::to_string),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn states(reason: Reason) -> [String; 3] {
        let mut status = Status::default();
        status.set_state(reason, "");
        ["Ready", "Reconciling", "Stalled"].map(|kind| status.condition(kind).unwrap().status.clone())
    }

    #[test]
    fn exactly_one_of_the_three_states_holds() {
        assert_eq!(states(Reason::CRDsAhead), ["True", "False", "False"]);
        assert_eq!(states(Reason::Migrating), ["False", "True", "False"]);
        assert_eq!(states(Reason::SourceUnavailable), ["False", "True", "False"]);
        assert_eq!(states(Reason::DeploymentNotFound), ["False", "True", "False"]);
        assert_eq!(states(Reason::ValueWouldBeLost), ["False", "False", "True"]);
    }

    #[test]
    fn a_condition_keeps_its_time_until_its_status_changes() {
        let mut status = Status::default();
        status.set("Ready", Some(true), Reason::InSync, "");
        status.conditions[0].last_transition_time = Time(Timestamp::UNIX_EPOCH);
        status.set("Ready", Some(true), Reason::CRDsAhead, "");
        assert_eq!(status.conditions[0].last_transition_time, Time(Timestamp::UNIX_EPOCH));
        status.set("Ready", Some(false), Reason::Migrating, "");
        assert_ne!(status.conditions[0].last_transition_time, Time(Timestamp::UNIX_EPOCH));
    }
}
