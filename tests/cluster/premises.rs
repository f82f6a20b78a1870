//! What goes wrong without the operator. The other tests prove little unless the harness reproduces it.

use crate::support::*;

#[test]
fn helm_leaves_stale_crds_and_cannot_adopt_them() {
    let (cluster, releases) = (Cluster::start(), Releases::samples());
    for version in ["1.6.0", "1.9.0"] {
        cluster.helm_install(Helm::V3, "karpenter", &Chart::karpenter(&releases, version), "karpenter").succeeds();
    }
    cluster.assert_crds(&releases, "1.6.0");
    assert!(cluster.has_crds(&releases, "1.9.0").is_err());
    assert_mentions(&cluster.try_create(&node_claim_of_1_9("new")).unwrap_err().message, &["Gte"]);

    let chart = Chart::karpenter_crd(&releases, "1.9.0");
    cluster.helm_install(Helm::V4, "karpenter-crd", &chart, "karpenter").exits(1).mentions(&["invalid ownership"]);
}
