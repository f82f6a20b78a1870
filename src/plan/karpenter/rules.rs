//! What must hold before Karpenter crosses each boundary of its API history.

use std::rc::Rc;

use serde_json::Value;

use super::history::{History, WITHOUT_ALPHA, WITHOUT_BETA};
use super::{CONVERTED, NODE_CLAIMS, NODE_POOLS, PROVISIONERS, conversion};
use crate::model::crd::{Installed, titled};
use crate::model::finding::{Finding, Reason};
use crate::model::release::Release;
use crate::model::version::{Range, Version};
use crate::plan::check::{Effect, ObjectCheck, Problem};
use crate::plan::upgrade_rules::{
    Holds, Move, Refusal, UpgradeRule, still_stored_as, stored_version_dropped, way_back_to_any_line,
};
use crate::plan::{ClusterState, ownership};

const KUBELET_ANNOTATION: &str = "compatibility.karpenter.sh/v1beta1-kubelet-conversion";

pub fn all(cluster: &ClusterState, wanted: Move<'_>) -> Vec<UpgradeRule> {
    let history = cluster.history();
    let first_past_beta = match (history, wanted) {
        (Some(_), _) => Some(WITHOUT_BETA),
        (None, Move::To(release)) => is_past_beta(release).then(|| release.version.clone()),
        (None, Move::Any { first_past_beta }) => first_past_beta.cloned(),
    };
    let mut rules = Vec::from_iter(history.and_then(|history| leaving_alpha(cluster, history)));
    if let Some(boundary) = first_past_beta {
        for live in converted(cluster).filter(|live| live.lists_as_stored("v1beta1")) {
            let check = stored_version_dropped(cluster, live, "v1beta1", &boundary);
            rules
                .extend(check.map(|check| UpgradeRule::when(Range::since(boundary.clone()), Holds::Controller, check)));
        }
        rules.extend(leaving_beta(cluster, history, boundary));
    }
    if let Some(history) = history {
        rules.extend(leaving_v1(cluster, history, wanted));
    }
    rules
}

pub fn is_past_beta(release: &Release) -> bool {
    release.crds.get(NODE_POOLS).is_some_and(|def| !def.serves("v1beta1"))
}

/// Whether the end of v1beta1 is still to come, and only the provider's releases can tell with which one.
pub fn needs_first_past_beta(cluster: &ClusterState) -> bool {
    cluster.history().is_none() && converted(cluster).any(|live| live.def.serves("v1beta1"))
}

fn converted(cluster: &ClusterState) -> impl Iterator<Item = &Rc<Installed>> {
    CONVERTED.into_iter().filter(|crd| ownership::is_ours(cluster, crd)).filter_map(|crd| cluster.installed.get(crd))
}

fn runs_before(cluster: &ClusterState, boundary: &Version) -> bool {
    cluster.running().is_some_and(|running| running < boundary)
}

fn leaving_alpha(cluster: &ClusterState, history: &History) -> Option<UpgradeRule> {
    let (live, stop) = (cluster.installed.get(PROVISIONERS)?, history.last_with_alpha.clone()?);
    // On a cluster that has left 0.32 behind, a Provisioner is a leftover that no controller has read for long.
    let is_later =
        |pools: &Rc<Installed>| pools.def.storage() == "v1" || cluster.known_release(pools) >= Some(WITHOUT_ALPHA);
    if !runs_before(cluster, &WITHOUT_ALPHA) && cluster.installed.get(NODE_POOLS).is_some_and(is_later) {
        return None;
    }
    let remedy = format!(
        "Run {stop} first, move to NodePools and EC2NodeClasses there, and delete the Provisioners, which terminates \
         their nodes"
    );
    let problem = Problem::new("still exists, and releases from 0.33 on ignore it", remedy);
    let check = ObjectCheck::any(live, Reason::ProvisionersPresent, Effect::BlockWrites, problem)?;
    let onwards = [history.last_backport_near(&history.first_v1), Some(history.last_converting.clone())];
    let route = [stop].into_iter().chain(onwards.into_iter().flatten()).collect();
    Some(UpgradeRule::when(Range::since(WITHOUT_ALPHA), Holds::ControllerAndCrds, check.via(route)))
}

fn leaving_beta(cluster: &ClusterState, history: Option<&History>, boundary: Version) -> Vec<UpgradeRule> {
    let stop = history
        .map_or("the release that serves both v1beta1 and v1".into(), |history| history.last_converting.to_string());
    let controller_is_older = history.is_some() && runs_before(cluster, &boundary);
    let rule = |crd: &str, reason: Reason, remedy: String, test: fn(&Value) -> Option<String>| {
        let live = cluster.installed.get(crd).filter(|live| live.def.storage() == "v1")?;
        if !live.def.serves("v1beta1") && !controller_is_older {
            return None;
        }
        let test = move |object: &Value| Some(Problem::new(test(object)?, &remedy));
        let check = ObjectCheck::each(live.def.resource("v1"), reason, Effect::BlockWrites, test);
        Some(UpgradeRule::when(Range::since(boundary.clone()), Holds::ControllerAndCrds, check))
    };
    let move_kubelet = format!(
        "While {stop} runs, move those kubelet settings to the NodeClass and remove the annotation; nodes whose settings change are replaced"
    );
    let complete = format!("While {stop} runs, set both group and kind; afterwards the reference is immutable");
    let replace =
        "A NodeClaim cannot be edited, so correct its NodePool and then delete the NodeClaim, which replaces its node";
    let rules = [
        rule(NODE_POOLS, Reason::KubeletAnnotationPresent, move_kubelet, |pool| {
            pool["metadata"]["annotations"].get(KUBELET_ANNOTATION)?;
            Some(format!("has the annotation {KUBELET_ANNOTATION}, which releases from 1.1 on exit on or ignore"))
        }),
        rule(NODE_POOLS, Reason::NodeClassRefIncomplete, complete, |pool| {
            incomplete(&pool["spec"]["template"]["spec"], "spec.template.spec")
        }),
        rule(NODE_CLAIMS, Reason::NodeClassRefIncomplete, replace.into(), |claim| incomplete(&claim["spec"], "spec")),
    ];
    rules.into_iter().flatten().collect()
}

fn incomplete(spec: &Value, path: &str) -> Option<String> {
    let is_missing = |key: &&str| spec["nodeClassRef"][key].as_str().is_none_or(str::is_empty);
    let missing: Vec<_> = ["group", "kind"].into_iter().filter(is_missing).collect();
    (!missing.is_empty())
        .then(|| format!("has no {} in {path}.nodeClassRef, which releases from 1.1 on require", missing.join(" and ")))
}

/// The way back to a controller that uses v1beta1.
fn leaving_v1(cluster: &ClusterState, history: &History, wanted: Move<'_>) -> Vec<UpgradeRule> {
    let beta_controllers = Range::before(history.first_v1.clone());
    let without_beta = converted(cluster).find(|live| !live.def.serves("v1beta1"));
    let crds_would_follow = cluster.spec.allows_downgrade() && !cluster.spec.suspended();
    if let Some(live) = without_beta.filter(|_| !crds_would_follow) {
        let predicate = format!("does not serve v1beta1, which releases before {} use", history.first_v1);
        let remedy =
            "Stay on a later release, or let the CRDs follow with spec.downgrade: WhenLossless (or --allow-downgrade)";
        let finding = Finding::about(Reason::ControllerIncompatible, &titled(&live.def.name), predicate, remedy);
        return vec![UpgradeRule {
            ranges: vec![beta_controllers],
            holds: Holds::Controller,
            refusal: Refusal::Always(finding),
        }];
    }
    let mut rules = Vec::new();
    for live in converted(cluster).filter(|live| live.lists_as_stored("v1")) {
        for range in history.without_v1() {
            // The guard's rules stand in the status of every healthy cluster, so they do not go into each old line.
            let check = match (wanted, history.last_backport_near(&history.first_v1)) {
                (Move::Any { .. }, Some(latest)) => still_stored_as(live, "v1", way_back_to_any_line(&latest)),
                _ => stored_version_dropped(cluster, live, "v1", &range.from),
            };
            rules.extend(check.map(|check| UpgradeRule::when(range, Holds::Controller, check)));
        }
    }
    for live in converted(cluster).filter(|live| live.def.storage() == "v1") {
        let check = conversion::dropped_values(cluster, live, Effect::GuardWrite);
        rules.push(UpgradeRule::when(beta_controllers.clone(), Holds::ControllerAndCrds, check));
        if let Some(check) = conversion::unpinned_alias(cluster, live) {
            let refusal = Refusal::When(Rc::new(check));
            rules.push(UpgradeRule { ranges: history.unpinning_aliases(), holds: Holds::ControllerAndCrds, refusal });
        }
    }
    rules
}
