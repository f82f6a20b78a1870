//! What a plan says of the releases that a jump crosses.

use support::*;

fn warnings(releases: &Releases, pair: [&str; 2], objects: &[Value], reason: &str) -> String {
    let folder = scratch();
    let file = write_file(folder.path().join("a.json"), json!({"kind": "List", "items": objects}).to_string());
    let objects = if objects.is_empty() { &[][..] } else { &["--objects", &file] };
    findings(&offline_plan(releases, pair, &[objects, &["-o", "json"]].concat()).json()["warnings"], reason)
}

#[test]
fn only_the_hazards_that_are_crossed_and_shown_are_named() {
    let Some(releases) = Releases::aws() else { return };
    let hazards = |pair, objects: &[Value]| warnings(&releases, pair, objects, "UpgradeHazard");
    let rights = ["iam:ListInstanceProfiles", "ec2:DescribePlacementGroups", "ec2:DescribeInstanceStatus"];
    assert_mentions(&hazards(["1.5.0", "1.14.1"], &[]), &rights);
    assert_eq!([hazards(["1.7.0", "1.9.0"], &[]), hazards(["1.14.1", "1.5.0"], &[])], ["", ""]);

    let class = |name: &str, alias: &str| {
        let spec = json!({"instanceStorePolicy": "RAID0", "amiSelectorTerms": [{"alias": alias}]});
        merged(ec2_node_class("v1", name), json!({"spec": spec}))
    };
    let (old, new) = (class("old", "bottlerocket@v1.20.4"), class("new", "bottlerocket@v1.22.0"));
    assert_eq!(hazards(["1.0.14", "1.1.0"], std::slice::from_ref(&new)), "");
    assert_mentions(&hazards(["1.0.14", "1.1.0"], &[old, new]), &["\"old\"", "RAID0"]);
}

#[test]
fn a_withdrawn_release_and_one_past_the_table_are_named() {
    let samples = Releases::samples();
    let releases = samples.only(&["1.8.0"]);
    for version in ["1.8.4", "1.99.0"] {
        releases.write(&format!("{version}/crds/all.yaml"), manifest_of(&samples, "1.8.0"));
    }
    assert_mentions(&warnings(&releases, ["1.8.0", "1.8.4"], &[], "ReleaseWithdrawn"), &["1.8.4"]);
    assert_mentions(&warnings(&releases, ["1.8.0", "1.99.0"], &[], "AdviceOutdated"), &["1.14"]);
    assert_eq!(warnings(&releases, ["1.8.0", "1.99.0"], &[], "ReleaseWithdrawn"), "");
}

#[test]
fn upgradeable_carries_the_same_advice() {
    let (cluster, releases) = (Cluster::start(), Releases::samples());
    let _operator = cluster.settled_at(&releases, "1.6.0");
    let status =
        cluster.await_status(KARPENTER, "a look ahead", |status| status.condition("Upgradeable")["status"] == "True");
    assert_mentions(status.message("Upgradeable"), &["iam:ListInstanceProfiles"]);

    // 1.7.0 supports Kubernetes 1.26 to 1.33.
    let plan = cluster.plan_json(&releases, &["--to", "1.7.0"]);
    let is_supported = (26..=33).contains(&cluster.minor_version());
    assert_eq!(plan["supportedKubernetes"], json!(["1.26", "1.33"]));
    assert_eq!(findings(&plan["warnings"], "KubernetesUnsupported").is_empty(), is_supported);
    assert_eq!(!status.message("Upgradeable").contains("1.26 to 1.33"), is_supported);
}
