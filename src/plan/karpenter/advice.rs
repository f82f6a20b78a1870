//! What upstream says of each release for AWS, and so of a jump across several. None of it blocks.

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::provider::{self, Evidence};
use super::{EC2_NODE_CLASSES, NODE_CLAIMS, PoolExpiries};
use crate::model::crd::{Dialect, items};
use crate::model::finding::{Finding, Reason};
use crate::model::version::{self, Line, Range, Version};
use crate::plan::check::{Effect, ObjectCheck, Problem};
use crate::plan::{ClusterState, Findings};

enum Advice {
    /// From this release on, the oldest and the newest minor version of Kubernetes that it supports.
    Kubernetes(u32, u32),
    /// Upstream says not to run this very release.
    Withdrawn,
    /// A hazard of crossing this release that no object shows, and what to do about it.
    Hazard(&'static str, &'static str),
    /// One that does show: the CRD, the test for an object, what is said of one that meets it, and what to do.
    InObjects(&'static str, fn(&Value, &Context) -> bool, &'static str, &'static str),
}

/// The last line whose upgrade guide and compatibility table have been read into [`TABLE`].
const LAST_KNOWN_LINE: Line = (1, 14);
const ALLOW_IT: &str = "Allow it in the controller's IAM policy first";

/// The oldest release first.
const TABLE: &[((u64, u64, u64), Advice)] = &[
    ((1, 0, 0), Advice::Kubernetes(25, 30)),
    (
        (1, 0, 0),
        Advice::InObjects(
            NODE_CLAIMS,
            is_overdue,
            "is older than its NodePool's expireAfter, and from 1.0 on its node is drained at once, whatever the budgets",
            "Replace overdue nodes first, or raise expireAfter",
        ),
    ),
    (
        (1, 0, 0),
        Advice::InObjects(
            EC2_NODE_CLASSES,
            |class, _| class["spec"]["amiFamily"] == "Ubuntu" && items(&class["spec"]["amiSelectorTerms"]).is_empty(),
            "has amiFamily Ubuntu and no amiSelectorTerms, and so launches nothing from 1.0 on",
            "Select the images with amiSelectorTerms first",
        ),
    ),
    (
        (1, 0, 0),
        Advice::InObjects(
            EC2_NODE_CLASSES,
            lacks_the_unregistered_taint,
            "has amiFamily Custom, and its userData does not mention karpenter.sh/unregistered, which 1.0 expects on a new node",
            "Have the kubelet register with the taint karpenter.sh/unregistered:NoExecute",
        ),
    ),
    (
        (1, 0, 0),
        Advice::Hazard(
            "the default hop limit for instance metadata is 1 instead of 2, and karpenter.sh/do-not-evict is ignored",
            "Set metadataOptions.httpPutResponseHopLimit if Pods use that service, and annotate with karpenter.sh/do-not-disrupt",
        ),
    ),
    ((1, 0, 5), Advice::Kubernetes(25, 31)),
    (
        (1, 1, 0),
        Advice::InObjects(
            EC2_NODE_CLASSES,
            has_raid_on_old_bottlerocket,
            "pins Bottlerocket below 1.22 with instanceStorePolicy RAID0, and from 1.1 on such nodes fail to join",
            "Move the alias to bottlerocket@v1.22.0 or later first",
        ),
    ),
    ((1, 2, 0), Advice::Kubernetes(25, 32)),
    ((1, 5, 0), Advice::Kubernetes(26, 33)),
    (
        (1, 6, 0),
        Advice::InObjects(
            EC2_NODE_CLASSES,
            |class, _| items(&class["spec"]["capacityReservationSelectorTerms"]).is_empty(),
            "has no capacityReservationSelectorTerms, so from 1.6 on its nodes use no open capacity reservation",
            "If you hold such reservations, select them there and allow the capacity type reserved",
        ),
    ),
    ((1, 6, 6), Advice::Kubernetes(26, 34)),
    ((1, 7, 0), Advice::Kubernetes(26, 33)),
    ((1, 7, 0), Advice::Hazard("the controller needs iam:ListInstanceProfiles", ALLOW_IT)),
    ((1, 7, 4), Advice::Kubernetes(26, 34)),
    ((1, 8, 4), Advice::Withdrawn),
    ((1, 9, 0), Advice::Kubernetes(26, 35)),
    ((1, 11, 0), Advice::Hazard("the controller needs ec2:DescribePlacementGroups", ALLOW_IT)),
    ((1, 12, 0), Advice::Hazard("the controller needs ec2:DescribeInstanceStatus", ALLOW_IT)),
    (
        (1, 12, 0),
        Advice::Hazard(
            "existing nodes may count as drifted, by upstream's own warning",
            "Check the NodePools' disruption budgets",
        ),
    ),
    ((1, 13, 0), Advice::Kubernetes(26, 36)),
];

/// What a test may know besides its object.
#[derive(Clone)]
struct Context {
    pools: PoolExpiries,
    now: Timestamp,
}

fn rows(cluster: &ClusterState) -> impl DoubleEndedIterator<Item = (Version, &'static Advice)> {
    let table = if is_aws(cluster) { TABLE } else { &[] };
    table.iter().map(|((major, minor, patch), advice)| (Version::new(*major, *minor, *patch), advice))
}

fn is_aws(cluster: &ClusterState) -> bool {
    cluster.is_karpenter() && provider::identify(&Evidence::of(cluster)) == Some(provider::AWS)
}

fn has_reached(version: &Version, release: &Version) -> bool {
    Range::since(release.clone()).contains(version)
}

/// The oldest and the newest minor version of Kubernetes that a release supports, where that is known.
pub fn supported_kubernetes(cluster: &ClusterState, target: &Version) -> Option<(u32, u32)> {
    let range = rows(cluster).rev().find_map(|(release, advice)| match advice {
        Advice::Kubernetes(oldest, newest) if has_reached(target, &release) => Some((*oldest, *newest)),
        _ => None,
    });
    range.filter(|_| version::line(target) <= LAST_KNOWN_LINE)
}

/// For a move that the controller has yet to make.
pub fn for_move(cluster: &ClusterState, from: &Version, to: &Version) -> Findings {
    let mut findings = Findings::default();
    if let Some((oldest, newest)) = supported_kubernetes(cluster, to)
        && cluster.dialect != Dialect::LATEST
        && !(oldest..=newest).contains(&cluster.dialect.0)
    {
        let message = format!(
            "Karpenter {to} supports Kubernetes 1.{oldest} to 1.{newest}, and this cluster has 1.{}",
            cluster.dialect.0
        );
        let remedy = "Choose a release that supports it; Karpenter itself only logs the mismatch";
        findings.notices.push(Finding::new(Reason::KubernetesUnsupported, message, remedy));
    }
    if is_aws(cluster) && version::line(to) > LAST_KNOWN_LINE {
        let message =
            format!("What is known here of Karpenter's releases ends with {}.{}", LAST_KNOWN_LINE.0, LAST_KNOWN_LINE.1);
        findings.notices.push(Finding::new(
            Reason::AdviceOutdated,
            message,
            format!("Read upstream's upgrade guide up to {to}"),
        ));
    }
    for (release, advice) in rows(cluster) {
        let is_crossed = !has_reached(from, &release) && has_reached(to, &release);
        match *advice {
            Advice::Withdrawn if release == *to => {
                let message = format!("Upstream says not to run Karpenter {to}");
                findings.notices.push(Finding::new(
                    Reason::ReleaseWithdrawn,
                    message,
                    "Choose another patch of that line",
                ));
            }
            Advice::Hazard(what, remedy) if is_crossed => {
                let message = format!("From {}.{} on, {what}", release.major, release.minor);
                findings.notices.push(Finding::new(Reason::UpgradeHazard, message, remedy));
            }
            Advice::InObjects(crd, test, predicate, remedy) if is_crossed => {
                let context = Context { pools: cluster.pool_expiries.clone(), now: cluster.now };
                let test = move |object: &Value| test(object, &context).then(|| Problem::new(predicate, remedy));
                let objects = cluster.installed.get(crd).and_then(|live| live.def.objects());
                findings.add_checks(
                    objects.map(|objects| ObjectCheck::each(objects, Reason::UpgradeHazard, Effect::Notice, test)),
                );
            }
            _ => {}
        }
    }
    findings
}

fn is_overdue(claim: &Value, Context { pools, now }: &Context) -> bool {
    let created = claim["metadata"]["creationTimestamp"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
    let expires = created.zip(pools.of_claim(claim)).and_then(|(created, lifetime)| created.checked_add(lifetime).ok());
    expires.is_some_and(|expires| expires <= *now)
}

fn lacks_the_unregistered_taint(class: &Value, _: &Context) -> bool {
    let user_data = class["spec"]["userData"].as_str().unwrap_or_default();
    class["spec"]["amiFamily"] == "Custom" && !user_data.contains("karpenter.sh/unregistered")
}

fn has_raid_on_old_bottlerocket(class: &Value, _: &Context) -> bool {
    let pinned = |term: &Value| version::parse(term["alias"].as_str()?.strip_prefix("bottlerocket@")?);
    class["spec"]["instanceStorePolicy"] == "RAID0"
        && items(&class["spec"]["amiSelectorTerms"])
            .iter()
            .filter_map(pinned)
            .any(|image| version::line(&image) < (1, 22))
}
