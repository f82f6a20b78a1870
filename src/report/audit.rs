//! An audit as `audit -o json` gives it. `docs/cli.md` states the format; the text form is drawn from the same value.

use serde::Serialize;

use super::status::Upgradeable;
use crate::model::finding::{Class, Finding, Reason, Result, counted, first_few};
use crate::model::version::Version;
use crate::plan::health::Fixable;
use crate::plan::standing::{self, Standing};
use crate::plan::{Draft, Plan, Snapshot};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Audit {
    pub schema_version: u32,
    /// Why no cluster was looked at.
    pub error: Option<String>,
    pub clusters: Vec<ClusterAudit>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterAudit {
    /// `None` in a Pod, which has no kubeconfig.
    pub context: Option<String>,
    /// Why the cluster was not read, or not to the end.
    pub error: Option<String>,
    pub kubernetes_version: Option<String>,
    pub add_ons: Vec<AddOn>,
    /// Of any CRD.
    pub findings: Vec<Fixable>,
    pub left_out: Vec<Finding>,
    #[serde(skip)]
    pub minor_version: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum AddOnKind {
    Karpenter,
    CRDSync,
    HelmRelease,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AddOn {
    pub name: String,
    pub kind: AddOnKind,
    /// Of a Helm release.
    pub namespace: Option<String>,
    pub state: Standing,
    /// The release whose CRDs it should have.
    pub version: Option<Version>,
    /// Why it is not current, and what else stands in its way.
    pub findings: Vec<Fixable>,
    /// The CRDs that its state says nothing of.
    pub warnings: Vec<Finding>,
    pub upgrade: Option<Upgrade>,
    /// Those that it manages.
    #[serde(skip)]
    pub crds: Vec<String>,
    #[serde(skip)]
    pub sync_command: String,
}

#[derive(Serialize)]
pub struct Upgrade {
    pub to: Version,
    /// `None` if that could not be told.
    pub allowed: Option<bool>,
    pub blockers: Vec<Finding>,
    pub warnings: Vec<Finding>,
}

impl Upgrade {
    pub fn new(to: &Version, plan: Result<Plan>) -> Self {
        let plan = match plan {
            Ok(plan) => plan,
            Err(cause) => return Self { to: to.clone(), allowed: None, blockers: vec![cause], warnings: Vec::new() },
        };
        let allowed = match Upgradeable::of(to.clone(), &plan) {
            Upgradeable::Safe(..) => Some(true),
            Upgradeable::Blocked(..) => Some(false),
            _ => None,
        };
        let findings = plan.findings;
        let is_in_the_way = |problem: &Finding| problem.reason.class() != Class::Pending;
        let blockers = findings.blockers.into_iter().filter(is_in_the_way).collect();
        Self { to: to.clone(), allowed, blockers, warnings: [findings.faults, findings.notices].concat() }
    }
}

impl AddOn {
    /// `command` words our `sync` or our `plan` for this add-on.
    pub fn judged(
        kind: AddOnKind,
        name: &str,
        judged: Result<(Snapshot, Draft)>,
        command: impl Fn(&str) -> String,
    ) -> Self {
        let mut row = Self {
            name: name.to_owned(),
            kind,
            namespace: None,
            state: Standing::Unknown,
            version: None,
            findings: Vec::new(),
            warnings: Vec::new(),
            upgrade: None,
            crds: Vec::new(),
            sync_command: command("sync"),
        };
        let to_look_at = |finding: Finding| Fixable { finding, command: command("plan") };
        let (snapshot, draft) = match judged {
            Ok(judged) => judged,
            Err(cause) => return Self { findings: vec![to_look_at(cause)], ..row },
        };
        row.state = standing::of(&snapshot, &draft.crds);
        row.version = Some(snapshot.target().clone());
        row.crds = draft.claims().unwrap_or_default();

        let stale: Vec<_> = draft
            .crds
            .iter()
            .filter(|crd| standing::is_stale(&snapshot, crd))
            .map(|crd| crd.wanted.name.clone())
            .collect();
        if let Some(names) = first_few(stale.clone(), ", ") {
            let message = format!(
                "Release {} differs from the cluster in {} of its {}: {names}",
                snapshot.target(),
                stale.len(),
                counted(draft.crds.len(), "CRD")
            );
            let finding =
                Finding::new(Reason::CRDsStale, message, "Sync them; that refuses a change which would lose a value");
            row.findings.push(Fixable { finding, command: row.sync_command.clone() });
        }
        let is_a_gap = |warning: &Finding| matches!(warning.reason, Reason::CRDNotOurs | Reason::SubchartsNotRead);
        row.warnings = draft.findings.warnings.into_iter().filter(is_a_gap).collect();
        if row.state == Standing::Unknown && !row.warnings.is_empty() {
            row.findings.push(to_look_at(row.warnings.remove(0)));
        }
        // The look at every CRD reports the other faults.
        let incompatible =
            draft.findings.faults.into_iter().filter(|fault| fault.reason == Reason::ControllerIncompatible);
        row.findings.extend(incompatible.map(to_look_at));
        row
    }

    fn needs_attention(&self) -> bool {
        !self.findings.is_empty() || self.upgrade.as_ref().is_some_and(|upgrade| upgrade.allowed != Some(true))
    }
}

impl ClusterAudit {
    /// How many add-ons and CRDs need attention.
    pub fn attention(&self) -> usize {
        self.add_ons.iter().filter(|add_on| add_on.needs_attention()).count() + self.findings.len()
    }
}

impl Audit {
    pub fn of(clusters: Vec<ClusterAudit>) -> Self {
        Self { schema_version: 1, error: None, clusters }
    }

    pub fn failed(cause: &Finding) -> Self {
        Self { error: Some(cause.to_string()), ..Self::of(Vec::new()) }
    }

    pub fn exit_status(&self) -> u8 {
        let is_unread = |cluster: &ClusterAudit| cluster.error.is_some() && cluster.add_ons.is_empty();
        // A right may be withheld on purpose. Any other gap may hide a fault.
        let is_in_doubt = |cluster: &ClusterAudit| {
            cluster.error.is_some() || cluster.left_out.iter().any(|gap| gap.reason != Reason::Forbidden)
        };
        if self.clusters.iter().all(is_unread) {
            1
        } else if self.clusters.iter().any(|cluster| is_in_doubt(cluster) || cluster.attention() > 0) {
            3
        } else {
            0
        }
    }
}
