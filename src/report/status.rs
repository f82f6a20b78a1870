//! Builds a CRDSync's status, with conditions as kstatus reads them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;

use crate::engine::{Outcome, Outlook};
use crate::model::api::{MigrationProgress, Status};
use crate::model::finding::{Class, Finding, Reason, shortened};
use crate::model::version::Version;

/// How many findings a condition's message gives, and how many the status lists.
const IN_MESSAGE: usize = 3;
const IN_LIST: usize = 30;
const LONGEST_MESSAGE: usize = 4000;

fn joined(findings: &[Finding]) -> String {
    let mut parts: Vec<_> = findings.iter().take(IN_MESSAGE).map(Finding::to_string).collect();
    parts.extend((findings.len() > IN_MESSAGE).then(|| format!("({} more)", findings.len() - IN_MESSAGE)));
    parts.join(" ")
}

impl Status {
    /// Keeps the time of a condition whose status stays, so that an unchanged status compares equal.
    fn set(&mut self, kind: &str, holds: Option<bool>, reason: Reason, message: &str) {
        let status = holds.map_or("Unknown", |holds| if holds { "True" } else { "False" });
        let index = self.conditions.iter().position(|condition| condition.type_ == kind);
        let since = index
            .map(|index| &self.conditions[index])
            .filter(|old| old.status == status)
            .map(|old| old.last_transition_time.clone());
        let now = || Time(Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default());
        let condition = Condition {
            type_: kind.into(),
            status: status.into(),
            reason: reason.to_string(),
            message: shortened(message, LONGEST_MESSAGE),
            observed_generation: self.observed_generation,
            last_transition_time: since.unwrap_or_else(now),
        };
        match index {
            Some(index) => self.conditions[index] = condition,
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

    /// Shows a pass that is under way.
    pub fn working(
        mut self,
        generation: Option<i64>,
        controller: Option<&Version>,
        migration: Option<MigrationProgress>,
    ) -> Self {
        self.observed_generation = generation;
        self.controller_version = controller.map(Version::to_string).or(self.controller_version);
        match &migration {
            Some(MigrationProgress { crd, done, total }) => {
                self.blockers.clear();
                self.set_state(Reason::Migrating, &format!("Migrating the objects of {crd}: {done} of {total}."));
            }
            None => self.set_state(Reason::Progressing, "Bringing the CRDs in step with the Deployment."),
        }
        Self { migration, ..self }
    }

    /// Shows how a pass ended. Without an outlook, one that is still being made or cannot be, nothing is said of upgrades.
    pub fn finished(
        mut self,
        generation: Option<i64>,
        outcome: &Outcome,
        outlook: Option<&Outlook>,
        crds: Vec<String>,
    ) -> Self {
        let problems = outcome.problems();
        let (reason, message) = outcome.verdict();
        self.observed_generation = generation;
        self.set_state(reason, &if problems.is_empty() { message } else { joined(&problems) });
        self.blockers = problems.iter().take(IN_LIST).map(Into::into).collect();
        self.warnings = outcome.plan.warnings.iter().take(IN_LIST).map(Into::into).collect();
        (self.crds, self.migration) = (crds, None);

        // What a failed pass did not get to see stays as it was last seen.
        let gone = matches!(reason, Reason::DeploymentNotFound | Reason::DeploymentAmbiguous);
        if outcome.seen.target.is_some() || outcome.seen.workload.is_some() || gone {
            let workload = outcome.seen.workload.as_ref();
            self.deployment = workload.map(|workload| workload.reference());
            self.controller_version = workload.and_then(|workload| workload.running()).map(Version::to_string);
        }
        if outcome.snapshot.is_some() {
            self.crd_version = outcome.installed.as_ref().map(Version::to_string);
        }
        if let Some(refused) = outlook.and_then(|outlook| outlook.refused.clone()).or(gone.then(Vec::new)) {
            self.refused_versions = refused;
        }

        let (holds, reason, message) = match outlook.map(|outlook| &outlook.next).filter(|_| problems.is_empty()) {
            None if problems.is_empty() => (None, Reason::NotChecked, "The next release is being checked.".into()),
            None => (None, Reason::NotChecked, "The wanted release is not in place yet.".into()),
            Some(Err(error)) => (None, error.reason, error.to_string()),
            Some(Ok(None)) => (Some(true), Reason::NoNewerRelease, "The source has no later minor release.".into()),
            Some(Ok(Some((next, plan)))) => match plan.blockers.first() {
                Some(first) => {
                    (Some(false), first.reason, format!("Release {next} would be blocked. {}", joined(&plan.blockers)))
                }
                None => {
                    let new: Vec<_> =
                        plan.warnings.iter().filter(|w| !outcome.plan.warnings.contains(w)).cloned().collect();
                    (
                        Some(true),
                        Reason::UpgradeSafe,
                        format!("Nothing blocks release {next}. {}", joined(&new)).trim_end().into(),
                    )
                }
            },
        };
        self.set("Upgradeable", holds, reason, &message);
        self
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
