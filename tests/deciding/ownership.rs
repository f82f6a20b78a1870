//! CRDs that are not ours are left alone, and reported.

use support::*;

use crate::vocabulary::*;

const CAPACITYBUFFERS: &str = "capacitybuffers.autoscaling.x-k8s.io";

#[test]
fn a_shared_crd_that_we_created_is_left_to_whoever_writes_it_next() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::without_guards();
    let _operator = cluster.settled_at(&releases, "1.14.1");
    let mut newer = releases.crd("1.14.1", CAPACITYBUFFERS);
    let schema = &mut newer["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    schema["properties"]["spec"]["properties"]["added"] = json!({"type": "string"});

    cluster.apply(&newer, "helm-controller");

    let status = await_state(&cluster, KARPENTER, CAPACITYBUFFERS, "NotOurs");
    assert_mentions(&status.warnings("CRDNotOurs"), &[CAPACITYBUFFERS, "helm-controller"]);
    assert!(status.is("Ready", "True", "InSync"), "{status:?}");
    cluster.sync(&releases, &["--allow-downgrade"]).succeeds().mentions(&["CRDNotOurs"]);
    assert_eq!(cluster.has_crd(&newer), Ok(()));
}

#[test]
fn nothing_is_written_outside_the_groups_or_where_aks_is_in_charge() {
    let (cluster, releases) = (Cluster::start(), Releases::samples());
    let core_only = cluster.spec_file(json!({"groups": ["karpenter.sh"]}));
    let sync = |version| {
        cluster.deploy(&releases.workload(version));
        cluster.sync(&releases, &["-f", &core_only]).succeeds()
    };

    sync("1.6.0").mentions(&[EC2NODECLASSES, "outside spec.groups", "not installed", "except for 1 CRD left"]);
    assert_eq!(cluster.crd_revisions().into_keys().collect::<Vec<_>>(), [NODECLAIMS, NODEPOOLS]);

    cluster.create(&releases.crd("1.6.0", EC2NODECLASSES));
    cluster.await_established(EC2NODECLASSES);
    let outside = cluster.crd(EC2NODECLASSES);
    sync("1.8.0").mentions(&[EC2NODECLASSES, "outside spec.groups", "spec.ipPrefixCount"]);
    assert_eq!(cluster.crd(EC2NODECLASSES), outside);
    assert_eq!(cluster.has_crd(&releases.crd("1.8.0", NODEPOOLS)), Ok(()));

    cluster.undeploy(&releases.workload("1.8.0"));
    cluster.remove_crds();
    aks_keeps_its_crds(&cluster, &releases);
}

/// Its controller runs out of sight, so there is no Deployment.
fn aks_keeps_its_crds(cluster: &Cluster, releases: &Releases) {
    for crd in releases.crds("1.6.0") {
        cluster.create(&owned_by_helm(crd.clone(), "kube-system", "aks-managed-karpenter-overlay"));
        cluster.await_established(name_of(&crd));
    }
    let synced = cluster.no_crd_changes(|| cluster.sync(releases, &["--to", "1.9.0"]).succeeds());
    let said = synced.mentions(&["AKS Node Auto Provisioning", NODEPOOLS, "No CRD of release 1.9.0 is ours"]).text();
    assert!(!said.contains("spec.groups"), "no setting takes them from AKS: {said}");
    assert_eq!(cluster.plan_json(releases, &["--to", "1.9.0"])["installedVersion"], Value::Null);
}
