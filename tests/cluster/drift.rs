//! CRDs that are edited or deleted behind the operator's back.

use support::*;

const VERSION: &str = "1.9.0";

#[test]
fn drift_is_repaired_and_deleted_crds_return() {
    let (cluster, releases) = (Cluster::without_guards(), Releases::samples());
    let audit = cluster.audit(OPERATOR_USER);
    let _operator = cluster.settled_at(&releases, VERSION);
    assert_mentions(text(&cluster.await_event(KARPENTER, "CRDsApplied")["message"]), &[VERSION]);

    an_edit_is_undone_and_others_metadata_stays(&cluster, &releases);
    an_older_crd_is_replaced(&cluster, &releases);
    helm_ownership_is_restored(&cluster);
    suspend_reports_and_writes_nothing(&cluster, &releases);
    a_deleted_crd_returns(&cluster, &releases);
    a_terminating_crd_is_reported_and_returns(&cluster, &releases);

    assert_eq!(audit.matching(|request| request.verb.starts_with("delete")), []);
    assert_eq!(audit.matching(|request| request.code == 403), [], "the shipped RBAC lacks a rule");
}

fn an_edit_is_undone_and_others_metadata_stays(cluster: &Cluster, releases: &Releases) {
    let theirs = json!({"labels": {"team": "platform"}, "annotations": {"example.com/ticket": "42"}});
    cluster.patch(&crd_path(NODEPOOLS), &json!({"metadata": theirs}));
    let untouched = cluster.crd_revisions()[NODECLAIMS].clone();
    cluster.tamper_with_node_pools();

    cluster.await_crds(releases, VERSION);
    let metadata = cluster.crd(NODEPOOLS)["metadata"].take();
    assert_eq!(metadata["labels"]["team"], "platform");
    assert_eq!(metadata["annotations"]["example.com/ticket"], "42");
    assert_eq!(metadata["ownerReferences"], Value::Null);
    assert_eq!(cluster.crd_revisions()[NODECLAIMS], untouched);
}

fn an_older_crd_is_replaced(cluster: &Cluster, releases: &Releases) {
    cluster.apply(&releases.crd("1.6.0", NODECLAIMS), "an-old-script");
    cluster.await_crds(releases, VERSION);
}

fn helm_ownership_is_restored(cluster: &Cluster) {
    cluster.patch(&crd_path(EC2NODECLASSES), &json!({"metadata": {"labels": null, "annotations": null}}));
    eventually("Helm may adopt the CRD again", || {
        cluster.helm_owner(EC2NODECLASSES).as_deref() == Some("kube-system/karpenter-crd")
    });
}

fn suspend_reports_and_writes_nothing(cluster: &Cluster, releases: &Releases) {
    cluster.set_crdsync(KARPENTER, json!({"suspend": true}));
    cluster.await_in_sync(KARPENTER, VERSION);
    cluster.tamper_with_node_pools();
    assert_mentions(&cluster.await_blocked(KARPENTER, "Suspended"), &["spec.suspend"]);
    assert!(cluster.has_crds(releases, VERSION).is_err());

    cluster.set_crdsync(KARPENTER, json!({"suspend": false}));
    cluster.await_release(releases, VERSION);
}

fn a_deleted_crd_returns(cluster: &Cluster, releases: &Releases) {
    let old = cluster.crd(NODEOVERLAYS);
    cluster.delete(&crd_path(NODEOVERLAYS));
    await_successor(cluster, &old);
    cluster.await_release(releases, VERSION);
}

fn a_terminating_crd_is_reported_and_returns(cluster: &Cluster, releases: &Releases) {
    let claim = path_of(&cluster.create(&node_claim("v1", "draining")));
    let old = cluster.crd(NODECLAIMS);
    cluster.delete(&crd_path(NODECLAIMS));

    let report = cluster.await_blocked(KARPENTER, "CRDTerminating");
    assert_mentions(&report, &[NODECLAIMS, "karpenter.sh/termination"]);
    assert_eq!(cluster.get(&claim)["metadata"]["finalizers"], json!(["karpenter.sh/termination"]));

    cluster.patch(&claim, &json!({"metadata": {"finalizers": null}}));
    await_successor(cluster, &old);
    cluster.await_release(releases, VERSION);
}

fn await_successor(cluster: &Cluster, old: &Value) {
    eventually("the CRD has been created again", || {
        cluster.try_get(&path_of(old)).is_ok_and(|new| new["metadata"]["uid"] != old["metadata"]["uid"])
    });
}
