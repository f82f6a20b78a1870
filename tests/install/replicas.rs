//! Two replicas, and the Lease between them.

use std::time::Instant;

use support::*;

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/karpenter-crd-operator/leases/karpenter-crd-operator";
const LEASE_SECONDS: u64 = 8;

/// Each replica gets the shipped roles under an account of its own, so that the audit log tells them apart.
fn start_replica(cluster: &Cluster, releases: &Releases, name: &str) -> Operator {
    let subject = format!("--serviceaccount={OPERATOR}:{name}");
    for object in [
        format!("serviceaccount {name}"),
        format!("rolebinding {name} --role={OPERATOR} {subject}"),
        format!("clusterrolebinding {name} --clusterrole={OPERATOR} {subject}"),
    ] {
        cluster.run_kubectl(&format!("create -n {OPERATOR} {object}")).succeeds();
    }
    let kubeconfig = cluster.kubeconfig_for(&cluster.token_of(OPERATOR, name), OPERATOR, None);
    let replica = cluster.operator(releases).kubeconfig(&kubeconfig).env("POD_NAME", name);
    replica.args(&["--lease-seconds", &LEASE_SECONDS.to_string()]).start()
}

fn leads(replica: &Operator) -> bool {
    replica.metrics().lines().any(|line| line == "karpenter_crd_operator_leader 1")
}

#[test]
fn one_replica_writes_and_the_other_takes_over() {
    let (cluster, releases) = (Cluster::start(), Releases::samples());
    let holder = || cluster.get(LEASE)["spec"]["holderIdentity"].take();
    let audit = |name: &str| cluster.audit(&format!("system:serviceaccount:{OPERATOR}:{name}"));
    let follows = |version: &str| {
        cluster.deploy(&releases.workload(version));
        cluster.await_in_sync("karpenter", version);
    };
    cluster.install_operator();
    let mut first = start_replica(&cluster, &releases, "first");
    follows("1.6.0");
    let mut second = start_replica(&cluster, &releases, "second");

    let (by_first, by_second) = (audit("first"), audit("second"));
    follows("1.7.0");
    throughout(seconds(LEASE_SECONDS + 2), "the leader keeps the Lease", || leads(&first) && !leads(&second));
    assert_eq!(holder(), "first");
    assert!(by_first.writes().iter().any(|write| write.resource == "customresourcedefinitions"));
    assert_eq!(by_second.writes(), []);
    assert!(!second.metrics().contains("sync=\""), "a waiting replica reports on no CRDSync");

    first.signal("TERM");
    within(seconds(5), "the second replica leads", || leads(&second));
    assert_eq!(first.wait(), Some(0));
    follows("1.8.0");

    let third = start_replica(&cluster, &releases, "third");
    let by_third = audit("third");
    second.kill();
    let killed = Instant::now();
    cluster.deploy(&releases.workload("1.9.0"));
    throughout(seconds(2), "a Lease that has not run out is respected", || by_third.writes().is_empty());
    // The extra second is for this test's own polling on a busy machine.
    within(seconds(LEASE_SECONDS + 1).saturating_sub(killed.elapsed()), "the third replica leads", || leads(&third));
    assert_eq!(holder(), "third");
    cluster.await_in_sync("karpenter", "1.9.0");
}
