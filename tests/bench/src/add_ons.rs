//! `sync` on real add-ons, from each place that their CRDs can come from.

use std::thread::sleep;

use support::*;

use crate::measure::*;

/// The smallest CRDs of the real add-ons, and the two largest.
const UPGRADES: [(&str, [&str; 2]); 3] = [
    ("secrets-store-csi-driver", ["1.3.4", "1.6.0"]),
    ("kuberay-operator", ["1.3.2", "1.7.0"]),
    ("kube-prometheus-stack", ["80.4.1", "88.5.3"]),
];

pub fn run(_: &Releases) {
    for (name, [from, to]) in UPGRADES.into_iter().filter(|(name, _)| is_chosen(name)) {
        let (add_on, cluster) = (AddOn::named(name).expect("the benchmark needs the real charts"), Cluster::start());
        let repository = ChartRepository::of(&[add_on.chart(from), add_on.chart(to)]);
        let padded = ChartRepository::of(&[add_on.chart(from), add_on.chart(to)]);
        padded.pad_index(30);
        [from, to].into_iter().for_each(|version| add_on.install(&cluster, Helm::V3, version));

        let cli = |command: &str, args: &[&str]| {
            timed(&cluster, &cluster.cli_without_source(command).args(args).into_command())
        };
        let from_source = |command: &str, url: &str| cli(command, &["-f", &cluster.spec_file(add_on.spec(url))]);
        let folder = add_on.releases.to_string();
        let contenders: [(&str, &dyn Fn() -> Turn); 7] = [
            ("`kubectl apply --server-side`, after its dry run", &|| by_kubectl(&cluster, &add_on, to)),
            ("bare dry run, write and list", &|| bare_requests(&cluster, &add_on.releases, [from, to], true)),
            ("`sync`, a folder", &|| from_source("sync", &folder)),
            ("`sync`, a chart repository", &|| from_source("sync", &repository.url)),
            ("`sync`, an index of 30 MiB", &|| from_source("sync", &padded.url)),
            ("`plan`, a folder", &|| from_source("plan", &folder)),
            ("`sync --release`", &|| cli("sync", &["--release", &add_on.release()])),
        ];
        // Helm's record lacks the CRDs of a subchart.
        let has_record = add_on.releases.path().join(to).join("crds").exists();
        let mut table = Table::default();
        for (contender, turn) in (0..turns(5)).flat_map(|_| &contenders[..6 + usize::from(has_record)]) {
            cluster.remove_crds();
            cluster.install_crds(&add_on.releases, from);
            cluster.create(&add_on.object().1);
            // The server sets a kind up at its first request, which a controller has long since made.
            add_on.releases.crds(from).iter().for_each(|crd| drop(cluster.list(&stored_objects_path(crd))));
            await_calm(&cluster);
            table.add(contender, turn());
            assert_eq!(add_on.has_crds(&cluster, to).is_ok(), !contender.contains("plan"), "{contender}");
        }
        table.print(&format!("{name} {from} → {to}"), true);
    }
}

fn by_kubectl(cluster: &Cluster, add_on: &AddOn, version: &str) -> Turn {
    let mut shell = cluster.command("sh");
    let apply = "\"$0\" apply --server-side --force-conflicts \"$@\"";
    shell.args(["-c", &format!("{apply} --dry-run=server && {apply}")]).arg(kubernetes_tool("kubectl"));
    for file in add_on.releases.crd_files(version).iter().filter(|file| !file.ends_with("kustomization.yaml")) {
        shell.arg("-f").arg(file);
    }
    timed(cluster, &shell)
}

/// One operator takes all seven add-ons and Karpenter from their oldest CRDs to their newest, at once.
pub fn together(karpenter: &Releases) {
    let (add_ons, cluster) = (AddOn::all().expect("the benchmark needs the real charts"), Cluster::start());
    let charts = add_ons.iter().flat_map(|add_on| [add_on.chart(&add_on.oldest()), add_on.chart(&add_on.newest())]);
    let repository = ChartRepository::of(&Vec::from_iter(charts));
    repository.pad_index(30);
    let groups: Vec<_> = add_ons.iter().flat_map(AddOn::groups).collect();
    cluster.install_chart(Helm::V3, &json!({"rbac": {"extraGroups": groups}}));
    cluster.install_crds(karpenter, "1.5.0");
    cluster.deploy(&karpenter.workload("1.14.1"));
    let mut syncs = vec![(KARPENTER.to_owned(), "1.14.1".to_owned(), json!({}))];
    for add_on in &add_ons {
        add_on.install(&cluster, Helm::V3, &add_on.oldest());
        cluster.create(&add_on.object().1);
        add_on.install(&cluster, Helm::V3, &add_on.newest());
        syncs.push((add_on.name.into(), add_on.newest(), add_on.spec(&repository.url)));
    }
    sleep(seconds(2));
    let mut table = Table::default();
    table.add("`run`, from its start", until_in_sync(&cluster, karpenter, &syncs));
    table.print("Seven add-ons and Karpenter", false);
}
