//! Which Deployment counts, and which version it runs.

use serde_json::json;

use crate::model::api::Spec;
use crate::model::finding::Reason;
use crate::model::workload::WorkloadObject;
use crate::plan::deployment::{Choice, Trust, choose, selector};

fn deployment(namespace: &str, containers: &[(&str, &str)], label: Option<&str>) -> WorkloadObject {
    let containers: Vec<_> = containers.iter().map(|(name, image)| json!({"name": name, "image": image})).collect();
    let labels = label.map(|label| json!({"app.kubernetes.io/version": label}));
    let spec = json!({"selector": {}, "template": {"spec": {"containers": containers}}});
    serde_json::from_value(json!({"metadata": {"name": "k", "namespace": namespace, "labels": labels}, "spec": spec}))
        .unwrap()
}

fn choice(candidates: &[(WorkloadObject, Trust)]) -> Choice {
    choose(&Spec::default(), None, &selector(&Spec::default(), None).unwrap(), candidates)
}

fn only(containers: &[(&str, &str)], label: Option<&str>) -> Choice {
    choice(&[(deployment("n", containers, label), Trust::Vouched)])
}

fn version(containers: &[(&str, &str)], label: Option<&str>) -> Option<String> {
    only(containers, label).workload.unwrap().running().map(ToString::to_string)
}

#[test]
fn only_a_deployment_that_is_vouched_for_counts() {
    use Trust::*;
    for (trusts, followed, is_verified, warns) in [
        (&[NotVouched, Vouched][..], Ok("1"), true, true),
        (&[Unknown, Vouched], Ok("1"), true, true),
        (&[Unknown], Ok("0"), false, false),
        (&[NotVouched], Err(Reason::DeploymentNotFound), true, true),
        (&[Vouched, Vouched], Err(Reason::DeploymentAmbiguous), true, false),
        (&[Unknown, Unknown], Err(Reason::DeploymentAmbiguous), true, false),
    ] {
        let candidate =
            |(at, trust): (usize, &Trust)| (deployment(&at.to_string(), &[("c", "c:1.0.0")], None), trust.clone());
        let Choice { workload, unverified, warnings } =
            choice(&trusts.iter().enumerate().map(candidate).collect::<Vec<_>>());
        let found = workload.as_ref().map(|workload| workload.namespace.as_str()).map_err(|finding| finding.reason);
        assert_eq!((found, unverified.is_none(), !warnings.is_empty()), (followed, is_verified, warns), "{trusts:?}");
    }
}

#[test]
fn the_tag_decides_and_the_label_stands_in() {
    for (image, expected) in [
        ("r.example/karpenter/controller:v0.34.13", "0.34.13"),
        ("r.example/karpenter/controller:1.14.1@sha256:00ff", "1.14.1"),
        ("r.example:5000/controller:1.8.1-fips", "1.8.1"),
        ("r.example:5000/controller@sha256:00ff", "9.9.9"),
        ("r.example:5000/controller", "9.9.9"),
        ("controller:latest", "9.9.9"),
    ] {
        assert_eq!(version(&[("any", image)], Some("9.9.9")).as_deref(), Some(expected), "{image}");
    }
    assert_eq!(version(&[("any", "controller:latest")], None), None);
}

#[test]
fn a_sidecars_version_is_never_taken() {
    let sidecar = ("proxy", "r.example/karpenter/envoy:1.30.0");
    assert_eq!(version(&[sidecar, ("main", "r.example/karpenter/controller:1.8.0")], None).as_deref(), Some("1.8.0"));
    assert_eq!(version(&[sidecar, ("controller", "r.example/x:1.8.0")], None).as_deref(), Some("1.8.0"));
    assert_eq!(version(&[sidecar, ("main", "r.example/x:1.8.0")], Some("1.8.0")), None);
}

#[test]
fn a_disagreement_is_reported() {
    assert_eq!(only(&[("c", "c:1.9.0")], Some("1.6.0")).warnings[0].reason, Reason::VersionDisagreement);
    assert_eq!(only(&[("c", "c:v1.9.0-fips")], Some("1.9.0")).warnings, []);
}
