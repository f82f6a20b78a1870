//! The first repair of stale CRDs, from a registry that allows one pull a second and holds 200 releases.

use std::time::Instant;

use support::*;

use crate::measure::*;

/// Karpenter's smallest CRDs and its largest.
const PAIRS: [[&str; 2]; 2] = [["0.19.3", "0.20.0"], ["1.0.0", "1.0.14"]];

pub fn run(releases: &Releases) {
    for pair in PAIRS {
        let (cluster, registry) = (Cluster::without_guards(), registry_with(releases, pair));
        cluster.deploy(&releases.workload(pair[1]));
        repair(&cluster, &registry, releases, pair);
    }
    at_rest_after_a_cloud_login(releases);
}

fn registry_with(releases: &Releases, pair: [&str; 2]) -> Registry {
    let registry = Registry::start(Access::Open).expect("docker-registry is installed");
    pair.iter().for_each(|version| registry.push(&Chart::karpenter(releases, version)));
    registry.tag(&chart_version(pair[0]), (0..99).map(|patch| format!("0.1.{patch}")));
    registry.tag(&chart_version(pair[1]), (0..99).map(|patch| format!("9.9.{patch}")));
    registry
}

fn repair(cluster: &Cluster, registry: &Registry, releases: &Releases, [stale, wanted]: [&str; 2]) {
    let (changed, mut table, mut most_pulls) = (changed_crds(releases, [stale, wanted]), Table::default(), 0);
    let stale_start = |refusal_of_tag_list: Option<u16>| {
        let _ = cluster.try_delete(&format!("{CRDSYNCS}/{KARPENTER}"));
        cluster.remove_crds();
        cluster.install_crds(releases, stale);
        let hosted = Hosted::start(Profile::EcrPublic, registry, seconds(3600));
        hosted.inject(move |request| {
            let status = refusal_of_tag_list.filter(|_| request.path().ends_with("/tags/list"))?;
            Some(registry_error(status, "DENIED"))
        });
        await_calm(cluster);
        hosted
    };
    for _ in 0..turns(3) {
        let hosted = stale_start(None);
        let turn = until_updated(cluster, &changed, || by_helm_and_kubectl(cluster, &hosted, wanted));
        table.add("`helm show crds \\| kubectl apply --server-side`", turn);

        for (tag_list, refusal) in [("a tag list", None), ("no tag list", Some(403))] {
            let hosted = stale_start(refusal);
            let sync = hosted.cli(cluster, "sync").into_command();
            table.add(&format!("`sync`, {tag_list}"), until_updated(cluster, &changed, || timed(cluster, &sync)));
            most_pulls = most_pulls.max(hosted.pulls().len());

            let hosted = stale_start(refusal);
            let run = hosted.cli(cluster, "run");
            let turn = until_updated(cluster, &changed, || {
                let start = Instant::now();
                let mut operator = run.start();
                cluster.await_in_sync(KARPENTER, wanted);
                let (done, peak_mib) = (Some(milliseconds(start)), Some(memory_mib(&operator, "VmHWM")));
                operator.terminate();
                Turn { updated: None, done, peak_mib }
            });
            table.add(&format!("`run`, from its start, {tag_list}"), turn);
        }
    }
    table.print(&format!("One pull a second, {stale} → {wanted}"), true);
    println!("\nThe most pulls that `sync` made: {most_pulls}.");
}

fn by_helm_and_kubectl(cluster: &Cluster, hosted: &Hosted, version: &str) -> Turn {
    let mut shell = cluster.command("sh");
    let script = "\"$0\" show crds \"$2\" --version \"$3\" | \"$1\" apply --server-side --force-conflicts -f -";
    shell.envs(hosted.internet.variables()).args(["-c", script]).args([Helm::V3.program(), kubernetes_tool("kubectl")]);
    timed(cluster, shell.args([hosted.profile.source(), chart_version(version)]))
}

/// The most that a source adds to the memory at rest: the public CA roots, TLS, and the login to AWS.
fn at_rest_after_a_cloud_login(releases: &Releases) {
    let pair @ [_, version] = ["1.8.0", "1.9.0"];
    let (cluster, registry) = (Cluster::without_guards(), registry_with(releases, pair));
    cluster.deploy(&releases.workload(version));
    let hosted = Hosted::start(Profile::PullThroughCache, &registry, seconds(3600));
    let operator = hosted.cli(&cluster, "run").env("SSL_CERT_DIR", "/etc/ssl/certs").start();
    cluster.await_crds(releases, version);
    std::thread::sleep(seconds(70));
    println!("At rest after a login to ECR: {:.1} MiB resident.", memory_mib(&operator, "VmRSS"));
}
