//! Living with real Helm 3 and Helm 4, and with the `karpenter-crd` chart.

use support::*;

#[test]
fn helm_3_adopts_the_crds_and_upgrades_them_ahead_of_the_controller() {
    adopts_and_upgrades_ahead(Helm::V3);
}

#[test]
fn helm_4_adopts_the_crds_and_upgrades_them_ahead_of_the_controller() {
    adopts_and_upgrades_ahead(Helm::V4);
}

fn adopts_and_upgrades_ahead(helm: Helm) {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::start();
    let crd_chart =
        |version| cluster.helm_install(helm, "karpenter-crd", &Chart::karpenter_crd(&releases, version), "karpenter");
    let controller =
        |version| cluster.helm_install(helm, "karpenter", &Chart::karpenter(&releases, version), "karpenter");

    cluster.vouch_for(&releases.workload("1.6.0").in_namespace("karpenter"));

    // Without the operator: stale CRDs, a refused NodeClaim, and a remedy that fails.
    controller("1.6.0").succeeds();
    controller("1.9.0").succeeds();
    assert_mentions(&cluster.try_create(&node_claim_of_1_9("new")).unwrap_err().message, &["Gte"]);
    crd_chart("1.9.0").exits(1).mentions(&["invalid ownership metadata"]);

    let _operator = cluster.operator(&releases).start();
    cluster.await_release(&releases, "1.9.0");
    eventually("the NodeClaim is accepted", || cluster.try_create(&node_claim_of_1_9("new")));
    crd_chart("1.9.0").succeeds();

    let audit = cluster.audit(OPERATOR_USER);
    crd_chart("1.12.0").succeeds();
    let status = cluster.await_status(KARPENTER, "CRDsAhead", |it| it.is("Ready", "True", "CRDsAhead"));
    assert_eq!(status.0["controllerVersion"], "1.9.0");
    cluster.assert_crds(&releases, "1.12.0");
    assert_eq!(audit.matching(|it| it.is_write() && it.resource == "customresourcedefinitions"), []);

    // The two take turns: the operator writes a release, and Helm the one after.
    for version in ["1.12.0", "1.13.0"] {
        controller(version).succeeds();
        cluster.await_release(&releases, version);
    }
    crd_chart("1.14.1").succeeds();
    cluster.assert_crds(&releases, "1.14.1");
}

#[test]
fn helm_4_meets_no_conflict_whoever_created_the_crds() {
    let (cluster, releases) = (Cluster::start(), Releases::samples());
    let old_files = format!("{releases}/1.6.0/crds");
    let old_chart = Chart::karpenter(&releases, "1.6.0");
    let creators: [(&str, &dyn Fn() -> Outcome); 5] = [
        ("nobody", &|| cluster.sync(&releases, &["--to", "1.6.0"])),
        ("kubectl create", &|| cluster.kubectl(&["create", "-f", &old_files])),
        ("kubectl apply", &|| cluster.kubectl(&["apply", "-f", &old_files])),
        ("kubectl apply --server-side", &|| cluster.kubectl(&["apply", "--server-side", "-f", &old_files])),
        ("Helm 3", &|| cluster.helm_install(Helm::V3, "karpenter", &old_chart, "kube-system")),
    ];
    let spec = cluster.spec_file(json!({"helm": {"releaseName": "karpenter-crd", "releaseNamespace": "kube-system"}}));

    for (creator, create) in creators {
        println!("The CRDs were created by {creator}.");
        create().succeeds();
        // 1.7.0 leaves the schemas of 1.6.0 alone, so nothing but the adoption can have moved their ownership.
        cluster.sync(&releases, &["--to", "1.7.0", "-f", &spec]).succeeds();
        cluster
            .helm_install(Helm::V4, "karpenter-crd", &Chart::karpenter_crd(&releases, "1.9.0"), "kube-system")
            .succeeds();
        cluster.assert_crds(&releases, "1.9.0");
        cluster.helm(Helm::V4, &["uninstall", "karpenter-crd", "-n", "kube-system"]).succeeds();
        eventually("Helm has removed the CRDs", || cluster.crd_revisions().is_empty());
    }
}

#[test]
fn an_existing_helm_owner_stays_and_a_mixed_set_is_no_drift() {
    let (cluster, releases) = (Cluster::start(), Releases::samples());
    cluster.helm_install(Helm::V3, "crds", &Chart::karpenter_crd(&releases, "1.6.0"), "platform").succeeds();
    let _operator = cluster.settled_at(&releases, "1.7.0");
    for crd in [NODEPOOLS, NODEOVERLAYS] {
        assert_eq!(cluster.helm_owner(crd).as_deref(), Some("platform/crds"), "{crd}");
    }

    // Helm writes one CRD at a time. This one is ahead, and stays so while its neighbour's drift is repaired.
    let ahead = releases.crd("1.9.0", NODECLAIMS);
    cluster.patch(&crd_path(NODECLAIMS), &json!({"spec": {"versions": ahead["spec"]["versions"]}}));
    cluster.await_status(KARPENTER, "CRDsAhead", |it| it.is("Ready", "True", "CRDsAhead"));
    cluster.tamper_with_node_pools();
    let repaired = releases.crd("1.7.0", NODEPOOLS);
    eventually("the drift is repaired", || cluster.has_crd(&repaired));
    assert_eq!(cluster.has_crd(&ahead), Ok(()));

    cluster.helm_install(Helm::V3, "crds", &Chart::karpenter_crd(&releases, "1.9.0"), "platform").succeeds();
    cluster.upgrade_to(&releases, "1.9.0");

    cluster.set_crdsync(KARPENTER, json!({"helm": {"releaseName": "other", "releaseNamespace": "elsewhere"}}));
    cluster.await_in_sync(KARPENTER, "1.9.0");
    assert_eq!(cluster.helm_owner(NODECLAIMS).as_deref(), Some("elsewhere/other"));
}
