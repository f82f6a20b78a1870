//! Memory and requests at rest, in a cluster that is full of other things.

use std::collections::BTreeMap;

use support::*;

use crate::measure::*;

const DEPLOYMENTS: usize = 5000;
const OTHER_CRDS: usize = 300;
const WATCHED_SECONDS: u64 = 90;

pub fn run(releases: &Releases) {
    let (cluster, samples) = (Cluster::start(), Releases::samples());
    cluster.ensure_namespace("apps");
    let deployment = |index| {
        let mut other = samples.workload("1.6.0").named(&format!("app-{index}")).in_namespace("apps").deployment;
        other["metadata"]["labels"] = json!({"app.kubernetes.io/name": "app"});
        other
    };
    cluster.create_all(&(0..DEPLOYMENTS).map(deployment).collect::<Vec<_>>());
    // As `kubectl apply` leaves them, each with a copy of itself in an annotation.
    let (template, copy) = (samples.crd("1.6.0", NODEPOOLS), releases.crd("1.6.0", NODEPOOLS).to_string());
    let crd = |index| {
        let metadata = json!({"name": format!("nodepools.other{index}.example.com"),
            "annotations": {"kubectl.kubernetes.io/last-applied-configuration": copy}});
        merged(template.clone(), json!({"metadata": metadata, "spec": {"group": format!("other{index}.example.com")}}))
    };
    cluster.create_all(&(0..OTHER_CRDS).map(crd).collect::<Vec<_>>());

    // Stale CRDs that it has never seen, then an upgrade: the most that it has to read and keep.
    cluster.install_crds(releases, "1.6.0");
    cluster.deploy(&releases.workload("1.8.0"));
    let operator = cluster.operator(releases).start();
    cluster.await_in_sync("karpenter", "1.8.0");
    create_claims(&cluster, "v1", 0..100);
    cluster.deploy(&releases.workload("1.9.0"));
    cluster.await_in_sync("karpenter", "1.9.0");
    std::thread::sleep(seconds(30));

    let audit = cluster.audit(OPERATOR_USER);
    std::thread::sleep(seconds(WATCHED_SECONDS));
    let mut requests = BTreeMap::<String, usize>::new();
    audit
        .requests()
        .iter()
        .for_each(|request| *requests.entry(format!("{} {}", request.verb, request.resource)).or_default() += 1);
    let [resident, own, peak] = ["VmRSS", "RssAnon", "VmHWM"].map(|figure| memory_mib(&operator, figure));
    println!(
        "\nAt rest among {DEPLOYMENTS} Deployments and {OTHER_CRDS} other CRDs: {resident:.1} MiB resident, {own:.1} MiB of it"
    );
    println!(
        "besides the program's own file; {peak:.1} MiB at the peak. Requests in {WATCHED_SECONDS} s: {requests:?}"
    );
    let mut table = Table::default();
    for command in ["plan", "sync"].repeat(turns(5)) {
        table.add(&format!("`{command}`"), timed(&cluster, &cluster.cli(command, releases).into_command()));
    }
    table.print("With nothing to do, in that cluster", false);
}
