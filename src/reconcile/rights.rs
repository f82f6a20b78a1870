//! Names all missing rights at once, since each one that is found alone costs a round of `helm upgrade`.

use super::Reconciler;
use crate::model::api::{OPERATOR, Spec, WorkloadKind};
use crate::model::finding::{Finding, Reason};
use crate::model::rights::Subject;
use crate::model::workload::{Matching, Selector};
use crate::observe::{deployments, rights};
use crate::plan::rights::{Rights, TO_SYNC};
use crate::report::Outcome;

/// Helm replaces a list, which would take the other add-ons' rights.
const IN_THE_CHART: &str = "to the chart's values, keeping the entries that are there";

impl Reconciler {
    /// Leaves one `Forbidden` problem of those that lack a right on objects, with the remedy for all.
    pub(super) async fn name_own_missing_rights(&self, spec: &Spec, verbs: &[&'static str], outcome: &mut Outcome) {
        if outcome.problems.iter().all(|problem| problem.denied.is_none()) {
            return;
        }
        let needed = Rights::needed(spec, outcome.crds());
        let missing = rights::missing(&self.cluster, &Subject::Ourselves, needed, verbs).await.unwrap_or_default();
        let is_covered = |problem: &Finding| problem.denied.as_ref().is_some_and(|right| missing.cover(right));
        let Some(first) = outcome.problems.iter().position(is_covered) else { return };
        let remedy = format!("Add {} {IN_THE_CHART}, or else {}", missing.as_chart_values(), missing.as_rules(verbs));
        let all = Finding::new(Reason::Forbidden, &outcome.problems[first].message, remedy);
        outcome.problems.retain(|problem| !is_covered(problem));
        outcome.problems.insert(first, all);
    }

    /// What the operator would lack for this spec: the installed one, or else one with the chart's defaults.
    pub async fn operators_missing_rights(&self, spec: &Spec, outcome: &Outcome) -> Option<Finding> {
        let mut missing = Rights::needed(spec, outcome.crds()).beyond_the_defaults();
        if missing.is_empty() {
            return None;
        }
        let matching = Matching::Labels(format!("app.kubernetes.io/name={OPERATOR}"));
        let selector = Selector { kinds: vec![WorkloadKind::Deployment], namespace: None, matching };
        if let Some(operator) = deployments::list(&self.cluster, &selector).await.ok()?.first() {
            missing =
                rights::missing(&self.cluster, &deployments::account_of(operator), missing, TO_SYNC).await.ok()?;
        }
        let remedy = format!("Add {} {IN_THE_CHART}", missing.as_chart_values());
        let message = "The operator would lack rights for this CRDSync";
        (!missing.is_empty()).then(|| Finding::new(Reason::OperatorLacksRights, message, remedy))
    }
}
