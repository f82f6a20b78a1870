//! Storage migration from v1beta1 to v1, through the stand-in webhook.

use std::time::Instant;

use support::*;

use crate::measure::*;

/// Leaves the CRDs of 1.0.14 in place, settled, with every NodeClaim still stored as v1beta1.
fn reset(cluster: &Cluster, releases: &Releases) {
    cluster.sync(releases, &["--to", "0.37.8", "--allow-downgrade"]).succeeds();
    releases.crds("1.0.14").iter().for_each(|crd| drop(cluster.apply(crd, "tester")));
    std::thread::sleep(seconds(7));
    assert_eq!(cluster.count_stored_as(NODECLAIMS, "v1"), 0);
}

fn by_kubectl(cluster: &Cluster) -> Turn {
    let mut shell = cluster.command("sh");
    shell
        .args(["-c", "\"$0\" get nodeclaims.v1.karpenter.sh -o json | \"$0\" replace -f -"])
        .arg(kubernetes_tool("kubectl"));
    timed(cluster, &shell)
}

fn bare(cluster: &Cluster, claims: usize) -> Turn {
    let start = Instant::now();
    std::thread::scope(|scope| {
        for first in 0..8 {
            let path = |index| format!("{}/{}/status", objects_path(NODECLAIMS, "v1"), claim_name(index));
            scope.spawn(move || {
                (first..claims).step_by(8).for_each(|index| drop(cluster.patch(&path(index), &json!({}))))
            });
        }
    });
    Turn { done: Some(milliseconds(start)), ..Turn::default() }
}

fn by_operator(cluster: &Cluster, releases: &Releases) -> Turn {
    let (mut crds, start) = (watch(cluster, CRDS, true), Instant::now());
    let mut operator = cluster.operator(releases).settle_seconds(None).start();
    crds.find(|crd| name_of(crd) == NODECLAIMS && crd["status"]["storedVersions"] == json!(["v1"]));
    let done = Some(milliseconds(start));
    cluster.await_in_sync("karpenter", "1.0.14");
    let peak_mib = Some(memory_mib(&operator, "VmHWM"));
    operator.terminate();
    Turn { updated: None, done, peak_mib }
}

pub fn run(releases: &Releases) {
    for claims in [1000, 10_000].into_iter().filter(|claims| is_chosen(&format!("{claims} "))) {
        let (cluster, workload) = (Cluster::start(), releases.workload("1.0.14"));
        cluster.install_operator_without_guards();
        cluster.deploy(&workload);
        let _webhook = Webhook::start(&cluster, &workload);

        // Once, so that its own CRD is there: the API server holds back the first object of a new CRD for 2 s.
        let mut operator = cluster.operator(releases).start();
        cluster.await_in_sync("karpenter", "1.0.14");
        operator.terminate();
        cluster.sync(releases, &["--to", "0.37.8", "--allow-downgrade"]).succeeds();
        create_claims(&cluster, "v1beta1", 0..claims);
        let contenders: [(&str, &dyn Fn() -> Turn); 4] = [
            ("`kubectl get -o json \\| kubectl replace`", &|| by_kubectl(&cluster)),
            ("eight bare patches at a time", &|| bare(&cluster, claims)),
            ("`sync`", &|| timed(&cluster, &cluster.cli("sync", releases).settle_seconds(None).into_command())),
            ("`run`, from its start", &|| by_operator(&cluster, releases)),
        ];
        let mut table = Table::default();
        for (name, contender) in (0..turns(1)).flat_map(|_| &contenders[..if claims > 1000 { 3 } else { 4 }]) {
            reset(&cluster, releases);
            table.add(name, contender());
            assert_eq!(cluster.count_stored_as(NODECLAIMS, "v1"), claims);
        }
        table.print(&format!("Migrating {claims} NodeClaims"), true);
    }
}
