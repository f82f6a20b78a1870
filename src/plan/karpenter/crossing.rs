//! What to warn of on the way from v1beta1 to v1.

use super::{EC2_NODE_CLASSES, NODE_POOLS};
use crate::model::finding::{Finding, Reason, named};
use crate::model::version;
use crate::plan::check::{Effect, ObjectCheck, Problem};
use crate::plan::{Findings, Need, Snapshot};

const CLUSTER_TAG: &str = "eks:eks-cluster-name";

pub fn findings(snapshot: &Snapshot) -> Result<Findings, Need> {
    let mut findings = Findings::default();
    let wants_v1 = snapshot.release.crds.get(NODE_POOLS).is_some_and(|def| def.storage() == "v1");
    let Some(pools) = snapshot.installed.get(NODE_POOLS).filter(|_| wants_v1) else { return Ok(findings) };
    if pools.def.version("v1beta1").is_some() {
        findings.warnings.extend(leftover_webhooks(snapshot)?);
    }
    if pools.def.storage() != "v1beta1" {
        return Ok(findings);
    }
    findings.notices.extend(no_way_back(snapshot));
    if let Some(objects) = snapshot.installed.get(EC2_NODE_CLASSES).and_then(|classes| classes.def.objects()) {
        let message = format!("From 1.0 on, instances get the tag {CLUSTER_TAG} instead of karpenter.sh/managed-by");
        let remedy = "Allow the new tag in the controller's IAM policy";
        findings.notices.push(Finding::new(Reason::InstanceTagChanged, message, remedy));
        findings.add_checks([ObjectCheck::each(objects, Reason::InstanceTagChanged, Effect::Notice, |class| {
            class["spec"]["tags"].get(CLUSTER_TAG)?;
            let predicate = format!("sets {CLUSTER_TAG} in spec.tags, which releases from 1.0 on refuse");
            Some(Problem::new(predicate, "Remove the tag; Karpenter sets it itself"))
        })]);
    }
    Ok(findings)
}

/// Once objects are stored as v1, only the last patches of the 0.x lines can take them back.
fn no_way_back(snapshot: &Snapshot) -> Option<Finding> {
    let history = snapshot.history()?;
    let of_crds = snapshot.installed.get(NODE_POOLS).and_then(|pools| snapshot.known_release(pools));
    let reported = snapshot.status.rolled_out_version.as_deref().and_then(version::parse);
    let from =
        [snapshot.running().cloned(), reported, of_crds].into_iter().flatten().find(|from| *from < history.first_v1)?;
    let last = history.last_backport_near(&from).filter(|last| *last != from)?;
    let message =
        format!("Once objects are stored as v1, the way back leads through {last}, and not straight to {from}");
    Some(Finding::new(
        Reason::NoWayBack,
        message,
        format!("Run {last} first, so that a rollback has a release to return to"),
    ))
}

fn leftover_webhooks(snapshot: &Snapshot) -> Result<Vec<Finding>, Need> {
    let is_leftover = |name: &str| {
        ["defaulting.webhook.", "validation.webhook."].iter().any(|prefix| name.starts_with(prefix))
            && name.contains(".karpenter.")
    };
    let all = snapshot.facts.admission_webhooks.as_ref().ok_or(Need::AdmissionWebhooks)?;
    let finding = |(kind, name): &(String, String)| {
        let predicate = "is left over from 0.x; nothing serves it from 1.0 on, so writes to Karpenter's objects fail, and migration with them";
        let remedy = format!("Once the 0.x pods are gone, run `kubectl delete {} {name}`", kind.to_lowercase());
        Finding::about(Reason::LeftoverWebhook, &named(kind, None, name), predicate, remedy)
    };
    Ok(all.iter().filter(|(_, name)| is_leftover(name)).map(finding).collect())
}
