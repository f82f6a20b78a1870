//! The first repair of stale CRDs, from a registry that allows one pull a second and holds 200 releases.

use std::time::Instant;

use support::*;

use crate::measure::*;

const STALE: &str = "1.6.0";
const WANTED: &str = "1.8.0";

pub fn run(releases: &Releases) {
    let registry = Registry::start(Access::Open).expect("docker-registry is installed");
    for version in [STALE, WANTED] {
        registry.push(&Chart::karpenter(releases, version));
    }
    registry.tag(STALE, (0..99).map(|patch| format!("1.5.{patch}")));
    registry.tag(WANTED, (0..99).map(|patch| format!("1.9.{patch}")));
    let cluster = Cluster::without_guards();
    cluster.deploy(&releases.workload(WANTED));
    let changed = changed_crds(releases, [STALE, WANTED]);

    let (mut table, mut most_pulls) = (Table::default(), 0);
    for _ in 0..turns(3) {
        for (tag_list, refusal) in [("a tag list", None), ("no tag list", Some(403))] {
            let stale_start = || {
                let _ = cluster.try_delete(&format!("{CRDSYNCS}/{KARPENTER}"));
                cluster.remove_crds();
                cluster.install_crds(releases, STALE);
                let hosted = Hosted::start(Profile::EcrPublic, &registry, seconds(3600));
                hosted.inject(move |request| match refusal {
                    Some(status) if request.path().ends_with("/tags/list") => Some(registry_error(status, "DENIED")),
                    _ => None,
                });
                hosted
            };

            let hosted = stale_start();
            let sync = hosted.cli(&cluster, "sync").into_command();
            table.add(&format!("`sync`, {tag_list}"), until_updated(&cluster, &changed, || timed(&cluster, &sync)));
            most_pulls = most_pulls.max(hosted.pulls().len());

            let hosted = stale_start();
            let run = hosted.cli(&cluster, "run");
            let turn = until_updated(&cluster, &changed, || {
                let start = Instant::now();
                let mut operator = run.start();
                cluster.await_in_sync(KARPENTER, WANTED);
                let (done, peak_mib) = (Some(milliseconds(start)), Some(memory_mib(&operator, "VmHWM")));
                operator.terminate();
                Turn { updated: None, done, peak_mib }
            });
            table.add(&format!("`run`, from its start, {tag_list}"), turn);
        }
    }
    table.print("One pull a second", false);
    println!("\nThe most pulls that `sync` made: {most_pulls}.");
    at_rest_after_a_cloud_login(&cluster, &registry, releases);
}

/// The most that a source adds to the memory at rest: the public CA roots, TLS, and the login to AWS.
fn at_rest_after_a_cloud_login(cluster: &Cluster, registry: &Registry, releases: &Releases) {
    cluster.remove_crds();
    let hosted = Hosted::start(Profile::PullThroughCache, registry, seconds(3600));
    let operator = hosted.cli(cluster, "run").env("SSL_CERT_DIR", "/etc/ssl/certs").start();
    cluster.await_crds(releases, WANTED);
    std::thread::sleep(seconds(70));
    println!("At rest after a login to ECR: {:.1} MiB resident.", memory_mib(&operator, "VmRSS"));
}
