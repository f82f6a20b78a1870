//! CRDs that someone else owns, or wants to.

use support::*;

const CAPACITYBUFFERS: &str = "capacitybuffers.autoscaling.x-k8s.io";

#[test]
fn a_shared_crd_is_taken_on_only_if_nobody_else_has_a_claim() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::start();
    cluster.install_crds(&releases, "1.13.0");
    cluster.deploy(&releases.workload("1.14.1"));
    let ours = releases.crd("1.14.1", CAPACITYBUFFERS);
    let different = merged(ours.clone(), json!({"spec": {"names": {"shortNames": ["theirs"]}}}));

    // Helm writes a chart's crds/ folder as the field manager `helm`, and marks it in no other way.
    for (crd, manager, is_taken) in [
        (owned_by_helm(ours.clone(), "kube-system", "cluster-autoscaler"), "helm", false),
        (different, "helm", false),
        (ours.clone(), "argocd-controller", false),
        (ours, "helm", true),
    ] {
        cluster.apply(&crd, manager);
        cluster.await_established(CAPACITYBUFFERS);
        let before = cluster.crd(CAPACITYBUFFERS);
        let warnings = cluster.plan_json(&releases, &[])["warnings"].take();
        assert_eq!(findings(&warnings, "CRDNotOurs").contains(CAPACITYBUFFERS), !is_taken, "{warnings}");

        cluster.sync(&releases, &[]).succeeds();
        assert_eq!(cluster.crd(CAPACITYBUFFERS) != before, is_taken);
        assert_eq!(cluster.has_crd(&releases.crd("1.14.1", EC2NODECLASSES)), Ok(()));
        assert_eq!(cluster.helm_owner(EC2NODECLASSES).as_deref(), Some("kube-system/karpenter-crd"));
        cluster.delete(&crd_path(CAPACITYBUFFERS));
        eventually("the CRD is gone", || !cluster.exists(&crd_path(CAPACITYBUFFERS)));
    }
}

#[test]
fn auto_mode_keeps_its_crds_and_a_competing_writer_is_named() {
    let (cluster, releases) = (Cluster::start(), Releases::samples());
    cluster.install_crds(&releases, "1.6.0");
    let names = json!({"kind": "NodeClass", "plural": "nodeclasses"});
    let marker = json!({"metadata": {"name": "nodeclasses.eks.amazonaws.com"}, "spec": {"group": "eks.amazonaws.com", "names": names}});
    cluster.create(&merged(widget_crd_with(&["v1"], &[]), marker));
    let eks_crds = || [NODEPOOLS, NODECLAIMS].map(|crd| cluster.crd(crd));
    let before = eks_crds();

    cluster.deploy(&releases.workload("1.9.0"));
    let _operator = cluster.operator(&releases).start();
    let status = cluster.await_status(KARPENTER, "Ready", |it| it.condition("Ready")["status"] == "True");
    assert_mentions(
        &status.warnings("CRDNotOurs"),
        &[NODEPOOLS, NODECLAIMS, "Auto Mode", "spec.replicas", "spec.groups"],
    );
    assert_eq!(eks_crds(), before);
    assert_eq!(cluster.has_crd(&releases.crd("1.9.0", EC2NODECLASSES)), Ok(()));

    cluster.set_crdsync(KARPENTER, json!({"groups": ["karpenter.sh", "karpenter.k8s.aws"]}));
    cluster.await_release(&releases, "1.9.0");
    a_fight_with_argo_cd_is_bounded(&cluster, &releases);
}

fn a_fight_with_argo_cd_is_bounded(cluster: &Cluster, releases: &Releases) {
    let (audit, stale) = (cluster.audit(OPERATOR_USER), releases.crd("1.6.0", NODECLAIMS));
    let report = eventually("the operator names the other writer", || {
        cluster.apply(&stale, "argocd-controller");
        cluster.status(KARPENTER).ok().map(|status| status.blockers("CompetingWriter")).filter(|it| !it.is_empty())
    });
    assert_mentions(&report, &[NODECLAIMS, "argocd-controller", "skipCrds"]);

    let writes = || audit.matching(|it| it.is_crd_write(NODECLAIMS) && it.code == 200).len();
    let so_far = writes();
    assert!(so_far <= 20, "{so_far} writes before backing off");

    // Some twenty more reverts. At most one repair falls due meanwhile, of up to three requests.
    throughout(seconds(4), "the operator holds back", || {
        cluster.apply(&stale, "argocd-controller");
        writes() <= so_far + 3
    });
    cluster.await_crds(releases, "1.9.0");
    cluster.await_in_sync(KARPENTER, "1.9.0");
}
