//! From the Deployment's write until the CRDs are updated.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::{Duration, Instant};

use support::*;

use crate::measure::*;

/// Lets the API server finish rebuilding its caches and its OpenAPI documents after a CRD write.
const CALM: Duration = Duration::from_millis(1500);

/// The smallest CRDs, the next minor, the largest CRDs, the move to v1, and two jumps, one of which adds CRDs.
/// The operator does not foresee the jumps. The others it has fetched ahead of time.
const PAIRS: [[&str; 2]; 6] = [
    ["0.19.3", "0.20.0"],
    ["1.8.0", "1.9.0"],
    ["1.0.0", "1.0.14"],
    ["0.37.0", "1.0.14"],
    ["1.7.0", "1.11.1"],
    ["1.1.0", "1.14.0"],
];

/// One upgrade, to be made again and again.
pub struct Upgrade<'a> {
    cluster: &'a Cluster,
    releases: &'a Releases,
    source: String,
    from: &'a str,
    to: &'a str,
    changed: BTreeSet<String>,
}

impl<'a> Upgrade<'a> {
    pub fn new(cluster: &'a Cluster, releases: &'a Releases, source: impl ToString, [from, to]: [&'a str; 2]) -> Self {
        Self { cluster, releases, source: source.to_string(), from, to, changed: changed_crds(releases, [from, to]) }
    }

    fn reset(&self) {
        let (workload, old) = (self.releases.workload(self.from), self.releases.crds(self.from));
        for added in self.changed.iter().filter(|name| old.iter().all(|crd| name_of(crd) != *name)) {
            let _ = self.cluster.try_delete(&crd_path(added));
            eventually("the added CRD is gone", || self.cluster.try_get(&crd_path(added)).is_err());
        }
        self.cluster.deploy(&workload);
        self.cluster.finish_rollout(&workload);
        self.cluster.sync(&self.source, &["--allow-downgrade"]).succeeds();
        sleep(CALM);
        await_calm(self.cluster);
    }

    pub fn run(&self) -> Turn {
        self.reset();
        let mut operator = self.cluster.operator(&self.source).start();
        self.cluster.await_status("karpenter", "that it has looked ahead", |status| {
            status.0["crdVersion"] == self.from
                && ["True", "False"].contains(&text(&status.condition("Upgradeable")["status"]))
        });
        let Workload { service, deployment, .. } = self.releases.workload(self.to);
        self.cluster.apply(&service, "tester");
        sleep(2 * CALM);
        let mut statuses = watch(self.cluster, CRDSYNCS, true);
        let turn = until_updated(self.cluster, &self.changed, || {
            let start = Instant::now();
            self.cluster.apply(&deployment, "tester");
            statuses.find(|sync| {
                sync["status"]["crdVersion"] == self.to && Status(sync["status"].clone()).is("Ready", "True", "InSync")
            });
            Turn { done: Some(milliseconds(start)), ..Turn::default() }
        });
        sleep(CALM);
        let peak_mib = Some(memory_mib(&operator, "VmHWM"));
        operator.terminate();
        Turn { peak_mib, ..turn }
    }

    /// `plan`, then `sync`.
    pub fn once(&self) -> [Turn; 2] {
        self.reset();
        self.cluster.deploy(&self.releases.workload(self.to));
        let [plan, sync] = ["plan", "sync"].map(|command| self.cluster.cli(command, &self.source).into_command());
        let planned = timed(self.cluster, &plan);
        await_calm(self.cluster);
        [planned, until_updated(self.cluster, &self.changed, || timed(self.cluster, &sync))]
    }

    fn helm(&self, helm: Helm) -> Turn {
        self.reset();
        let [old, new] = [self.from, self.to].map(|version| Chart::karpenter_crd(self.releases, version));
        self.cluster.helm_install(helm, "karpenter-crd", &old, "kube-system").succeeds();
        sleep(CALM);
        let mut command = self.cluster.command(helm.program());
        command.args(["upgrade", "karpenter-crd", &new.path(), "-n", "kube-system"]);
        let turn = until_updated(self.cluster, &self.changed, || timed(self.cluster, &command));
        // Forgetting the release, unlike uninstalling it, leaves the CRDs.
        self.cluster.kubectl(&["delete", "secrets", "-n", "kube-system", "-l", "owner=helm"]).succeeds();
        turn
    }

    fn kubectl(&self, verb: &str) -> std::process::Command {
        let mut command = self.cluster.command(kubernetes_tool("kubectl"));
        command
            .args([verb, "--server-side", "--force-conflicts", "-f"])
            .arg(self.releases.path().join(self.to).join("crds"));
        command
    }

    /// `kubectl diff`, then `kubectl apply`.
    fn by_kubectl(&self) -> [Turn; 2] {
        self.reset();
        // The differences make diff exit with 1, which is not a failure here.
        let differ = self.cluster.file("differ", "#!/bin/sh\ndiff -u -N \"$@\"\nexit 0\n");
        std::fs::set_permissions(&differ, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        let diffed = timed(self.cluster, self.kubectl("diff").env("KUBECTL_EXTERNAL_DIFF", differ));
        await_calm(self.cluster);
        [diffed, until_updated(self.cluster, &self.changed, || timed(self.cluster, &self.kubectl("apply")))]
    }

    fn bare(&self) -> Turn {
        self.reset();
        let done = bare_requests(self.cluster, self.releases, [self.from, self.to], false).done;
        Turn { updated: done, ..Turn::default() }
    }
}

pub fn beside_peers(releases: &Releases) {
    for pair in PAIRS.into_iter().filter(|pair| is_chosen(pair[0])) {
        let cluster = Cluster::start();
        cluster.install_operator_without_guards();
        let (upgrade, mut writes, mut plans) =
            (Upgrade::new(&cluster, releases, releases, pair), Table::default(), Table::default());
        for _ in 0..turns(3) {
            writes.add("`helm upgrade`, Helm 3", upgrade.helm(Helm::V3));
            writes.add("`helm upgrade`, Helm 4", upgrade.helm(Helm::V4));
            let [diff, apply] = upgrade.by_kubectl();
            writes.add("`kubectl apply --server-side`", apply);
            writes.add("bare dry run and write", upgrade.bare());
            writes.add("`run`", upgrade.run());
            let [plan, sync] = upgrade.once();
            writes.add("`sync`", sync);
            plans.add("`kubectl diff --server-side`", diff);
            plans.add("`plan`", plan);
        }
        writes.print(&pair.join(" → "), true);
        plans.print(&pair.join(" → "), true);
    }
}

pub fn among_many_objects(releases: &Releases) {
    let cluster = Cluster::start();
    cluster.install_operator_without_guards();
    let upgrade = Upgrade::new(&cluster, releases, releases, ["1.8.0", "1.9.0"]);
    upgrade.reset();
    create_claims(&cluster, "v1", 0..10_000);
    let (mut table, client) = (Table::default(), http_client(Some(&cluster.identity.ca)));
    for _ in 0..turns(3) {
        await_calm(&cluster);
        let (start, url) = (Instant::now(), format!("{}{}", cluster.url, objects_path(NODECLAIMS, "v1")));
        std::io::copy(&mut client.get(url).bearer_auth(ADMIN).send().unwrap(), &mut std::io::sink()).unwrap();
        table.add("one bare list", Turn { done: Some(milliseconds(start)), ..Turn::default() });
        let [plan, sync] = upgrade.once();
        table.add("`plan`", plan);
        table.add("`sync`", sync);
        table.add("`run`", upgrade.run());
    }
    table.print("1.8.0 → 1.9.0 among 10,000 NodeClaims", true);
}
