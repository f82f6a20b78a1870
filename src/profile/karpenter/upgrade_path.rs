//! Karpenter's API history, and what must hold before each of its boundaries is crossed.
//!
//! Whether a release is past a boundary is read from its CRDs, so that it holds for every provider. Version
//! numbers are known for AWS and Azure only, and serve the upgrade guard and the advice on what to run first.

use std::rc::Rc;

use serde_json::Value;

use super::provider::{self, AWS, AZURE};
use super::{NODE_CLAIMS, NODE_POOLS};
use crate::model::crd::Installed;
use crate::model::finding::{Finding, Reason};
use crate::model::version::{self, Line, Range, Version};
use crate::observe::Snapshot;
use crate::plan::Probe;
use crate::profile::Fence;

const PROVISIONERS: &str = "provisioners.karpenter.sh";
const EC2_NODE_CLASSES: &str = "ec2nodeclasses.karpenter.k8s.aws";
const KUBELET_ANNOTATION: &str = "compatibility.karpenter.sh/v1beta1-kubelet-conversion";
const CLUSTER_TAG: &str = "eks:eks-cluster-name";

const LAST_WITH_ALPHA: Line = (0, 32);
const WITHOUT_ALPHA: Version = Version::new(0, 33, 0);
const WITHOUT_BETA: Version = Version::new(1, 1, 0);
/// For each of AWS's 0.x lines, the patch from which it serves v1 too.
const V1_BACKPORTS: [(u64, u64); 5] = [(33, 6), (34, 7), (35, 6), (36, 3), (37, 1)];

fn is(provider: &str, snapshot: &Snapshot) -> bool {
    provider::of_crds(snapshot.release.crds.keys()).contains(provider)
}

/// The line that stores v1 and still converts v1beta1.
fn converting_line(snapshot: &Snapshot) -> Option<Line> {
    [(AWS, (1, 0)), (AZURE, (0, 7))].into_iter().find(|(provider, _)| is(provider, snapshot)).map(|(_, line)| line)
}

fn release_serves(api_version: &str, snapshot: &Snapshot) -> bool {
    snapshot.release.crds.get(NODE_POOLS).is_some_and(|def| def.serves(api_version))
}

fn runs_before(boundary: &Version, snapshot: &Snapshot) -> bool {
    snapshot.controller_version().is_some_and(|running| running < boundary)
}

pub fn crosses_to_v1(snapshot: &Snapshot) -> bool {
    snapshot.release.crds.get(NODE_POOLS).is_some_and(|def| def.storage() == "v1")
        && snapshot
            .installed
            .get(NODE_POOLS)
            .is_some_and(|live| live.stored_versions.iter().any(|stored| stored == "v1beta1"))
}

pub fn not_serving(crd: &str, api_version: &str, snapshot: &Snapshot) -> Vec<Range> {
    let zero = |from: u64, (minor, patch): (u64, u64)| Range {
        from: Version::new(0, from, 0),
        below: Some(Version::new(0, minor, patch)),
    };
    match api_version {
        _ if ![NODE_POOLS, NODE_CLAIMS, EC2_NODE_CLASSES].contains(&crd) || converting_line(snapshot).is_none() => {
            Vec::new()
        }
        "v1beta1" => vec![Range::since(WITHOUT_BETA)],
        "v1" if is(AZURE, snapshot) => vec![zero(0, (7, 0))],
        "v1" => V1_BACKPORTS.map(|first| zero(if first == V1_BACKPORTS[0] { 0 } else { first.0 }, first)).into(),
        _ => Vec::new(),
    }
}

pub fn stop_for(api_version: &str, target: &Version, snapshot: &Snapshot) -> Option<Line> {
    match api_version {
        "v1beta1" => converting_line(snapshot),
        "v1" if is(AWS, snapshot) => Some(version::line(target).clamp((0, 33), (0, 37))),
        _ => None,
    }
}

pub fn fences(snapshot: &Snapshot) -> Vec<Fence> {
    alpha(snapshot).into_iter().chain(beta(snapshot)).chain(cluster_tag(snapshot)).collect()
}

fn alpha(snapshot: &Snapshot) -> Option<Fence> {
    // On a cluster that has left 0.32 behind, a Provisioner is a leftover that no controller has read for long.
    let is_later = |live: &Rc<Installed>| {
        live.def.storage() == "v1" || live.applied().is_some_and(|(release, _)| release >= WITHOUT_ALPHA)
    };
    let left_behind =
        !runs_before(&WITHOUT_ALPHA, snapshot) && snapshot.installed.get(NODE_POOLS).is_some_and(is_later);
    let live = snapshot.installed.get(PROVISIONERS).filter(|_| is(AWS, snapshot) && !left_behind)?;
    let stop = snapshot.newest_of(LAST_WITH_ALPHA);
    let remedy = format!(
        "Run {stop} first, move to NodePools and EC2NodeClasses there, and delete the Provisioners. If you have moved already, just delete them"
    );
    let mut probe = Probe::any(
        live,
        Reason::ProvisionersPresent,
        "still exists, and releases from 0.33 on ignore it".into(),
        remedy,
    )?;
    probe.stops.push(stop);
    probe.stops.extend(
        converting_line(snapshot).filter(|_| !release_serves("v1beta1", snapshot)).map(|line| snapshot.newest_of(line)),
    );
    Some(Fence {
        ranges: vec![Range::since(WITHOUT_ALPHA)],
        applies: !snapshot.release.crds.contains_key(PROVISIONERS),
        probe,
    })
}

fn beta(snapshot: &Snapshot) -> Vec<Fence> {
    let line = converting_line(snapshot);
    let stop = line.map_or("the release that serves both v1beta1 and v1".into(), |line| snapshot.newest_of(line));
    let controller_is_older = line.is_some() && runs_before(&WITHOUT_BETA, snapshot);
    let fence = |crd: &str, reason: Reason, remedy: &str, test: fn(&Value) -> Option<String>| {
        let live = snapshot.installed.get(crd).filter(|live| live.def.storage() == "v1")?;
        let crossing = live.def.serves("v1beta1");
        let probe = Probe::each(live.def.resource("v1"), reason, format!("While {stop} runs, {remedy}"), test);
        let ranges = line.map(|_| Range::since(WITHOUT_BETA)).into_iter().collect();
        (crossing || controller_is_older).then(|| Fence {
            ranges,
            applies: !release_serves("v1beta1", snapshot),
            probe,
        })
    };
    let move_kubelet = "move those kubelet settings to the NodeClass and remove the annotation; nodes whose settings change are replaced";
    let complete = "set both group and kind; afterwards the reference is immutable";
    [
        fence(NODE_POOLS, Reason::KubeletAnnotationPresent, move_kubelet, |pool| {
            let annotation = pool["metadata"]["annotations"].get(KUBELET_ANNOTATION);
            annotation.map(|_| format!("has the annotation {KUBELET_ANNOTATION}, on which releases from 1.1 on exit"))
        }),
        fence(NODE_POOLS, Reason::NodeClassRefIncomplete, complete, |pool| {
            incomplete(&pool["spec"]["template"]["spec"], "spec.template.spec")
        }),
        fence(
            NODE_CLAIMS,
            Reason::NodeClassRefIncomplete,
            "set both group and kind, or have the node replaced",
            |claim| incomplete(&claim["spec"], "spec"),
        ),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn incomplete(spec: &Value, path: &str) -> Option<String> {
    let missing: Vec<_> = ["group", "kind"]
        .into_iter()
        .filter(|key| spec["nodeClassRef"][key].as_str().is_none_or(str::is_empty))
        .collect();
    (!missing.is_empty())
        .then(|| format!("has no {} in {path}.nodeClassRef, which releases from 1.1 on require", missing.join(" and ")))
}

fn cluster_tag(snapshot: &Snapshot) -> Option<Fence> {
    let live = snapshot.installed.get(EC2_NODE_CLASSES)?;
    let remedy = "Remove the tag; Karpenter sets it itself".into();
    let probe = Probe::each(live.def.resource(live.def.readable()?), Reason::InstanceTagChanged, remedy, |class| {
        class["spec"]["tags"]
            .get(CLUSTER_TAG)
            .map(|_| format!("sets {CLUSTER_TAG} in spec.tags, which releases from 1.0 on refuse"))
    });
    Some(Fence { ranges: Vec::new(), applies: crosses_to_v1(snapshot), probe })
}

pub fn warnings(snapshot: &Snapshot) -> Vec<Finding> {
    if !crosses_to_v1(snapshot) {
        return Vec::new();
    }
    let tag = is(AWS, snapshot).then(|| {
        let message = format!("From 1.0 on, instances get the tag {CLUSTER_TAG} instead of karpenter.sh/managed-by");
        Finding::new(Reason::InstanceTagChanged, message, "Allow the new tag in the controller's IAM policy")
    });
    let ours = |name: &str| {
        ["defaulting.webhook.", "validation.webhook."].iter().any(|prefix| name.starts_with(prefix))
            && name.contains(".karpenter.")
    };
    let leftovers = snapshot.admission_webhooks.iter().filter(|(_, name)| ours(name)).map(|(kind, name)| {
        let predicate = "is left over from 0.x. Nothing serves it from 1.0 on, so writes to Karpenter's objects fail, and migration with them";
        let remedy = format!("Once the 0.x pods are gone, run: kubectl delete {} {name}", kind.to_lowercase());
        Finding::about(Reason::LeftoverWebhook, &crate::model::finding::named(kind, None, name), predicate, remedy)
    });
    tag.into_iter().chain(leftovers).collect()
}
