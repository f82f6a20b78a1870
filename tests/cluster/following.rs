//! The main job, on upstream's real releases.

use std::{collections::HashSet, fs};

use support::*;

/// The oldest release of each distinct set of CRDs, from `first` on.
fn distinct_sets(releases: &Releases, first: &str) -> Vec<String> {
    let (mut files_seen, mut specs_seen) = (HashSet::new(), HashSet::new());
    let files = |version: &str| releases.crd_files(version).iter().map(|it| fs::read(it).unwrap()).collect::<Vec<_>>();
    let specs = |version: &str| releases.crds(version).iter().map(|crd| crd["spec"].to_string()).collect::<String>();
    let candidates = releases.versions().into_iter().skip_while(|version| version != first);
    // Comparing bytes first spares parsing most releases.
    candidates.filter(|version| files_seen.insert(files(version)) && specs_seen.insert(specs(version))).collect()
}

#[test]
fn every_distinct_set_of_crds_installs_exactly() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::without_guards();
    let kubeconfig = cluster.kubeconfig_for(&cluster.token_of(OPERATOR, OPERATOR), OPERATOR, None);
    let versions = distinct_sets(&releases, "0.19.0");
    assert!(versions.len() >= 49, "only {versions:?}");

    for version in versions {
        cluster.cli("sync", &releases).args(&["--to", &version]).kubeconfig(&kubeconfig).output().succeeds();

        let crds = releases.crds(&version);
        crds.iter().for_each(|crd| assert_eq!(cluster.has_crd(crd), Ok(()), "in {version}"));
        assert_eq!(cluster.crd_revisions().len(), crds.len(), "{version} installed further CRDs");
        cluster.remove_crds();
    }
}

#[test]
fn one_operator_follows_the_deployment_from_1_1_to_1_14_and_then_rests() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::start();
    let mut operator = cluster.settled_at(&releases, "1.1.0");
    cluster.create_all(&[node_pool("v1", "default"), node_claim("v1", "first"), ec2_node_class("v1", "default")]);
    let objects = CORE_CRDS.map(|crd| cluster.stored(crd));

    for version in distinct_sets(&releases, "1.1.0") {
        cluster.upgrade_to(&releases, &version);
    }
    cluster.upgrade_to(&releases, "1.14.1");
    assert_eq!(CORE_CRDS.map(|crd| cluster.stored(crd)), objects, "an ordinary upgrade touched an object");
    cluster.create(&node_claim_of_1_9("second"));

    let status = cluster.await_status(KARPENTER, "the last word", |it| it.is("Upgradeable", "True", "NoNewerRelease"));
    assert_eq!(status.0["controllerVersion"], "1.14.1");
    assert_eq!(items(&status.0["crds"]).len(), releases.crds("1.14.1").len());
    a_settled_cluster_gets_no_writes(&cluster, &releases);

    assert_eq!(operator.terminate(), Some(0));
    cluster.no_crd_changes(|| {
        let _restarted = cluster.operator(&releases).start();
        // A new generation shows when the new process has looked at everything.
        cluster.set_crdsync(KARPENTER, json!({"version": "1.14.1"}));
        cluster.await_in_sync(KARPENTER, "1.14.1");
    });
}

fn a_settled_cluster_gets_no_writes(cluster: &Cluster, releases: &Releases) {
    let one_off = cluster.audit(PIPELINE);
    cluster.sync(releases, &[]).succeeds();
    assert_eq!(one_off.writes(), []);

    let operator = cluster.audit(OPERATOR_USER);
    let deployment = path_of(&releases.workload("1.14.1").deployment);
    cluster.patch(&deployment, &json!({"spec": {"replicas": 3}}));
    cluster.patch(&crd_path(NODEPOOLS), &json!({"metadata": {"annotations": {"example.com/seen": "yes"}}}));
    throughout(seconds(3), "the operator writes nothing", || match operator.writes() {
        writes if writes.is_empty() => Ok(()),
        writes => Err(format!("{writes:?}")),
    });
}
