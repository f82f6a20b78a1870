//! `audit` of a fleet, and the plan with no cluster.

use support::*;

use crate::measure::*;

const CONTEXTS: usize = 10;
const CRDS_IN_ALL: usize = 300;
const HELM_RELEASES: usize = 50;

/// Every context leads to the same API server, as ten of them would leave the clients no processor.
pub fn audit(releases: &Releases) {
    let (cluster, mut contexts) = (Cluster::start(), Contexts::default());
    let beside_loop = |contexts: &Contexts, names: &[String], title: &str| {
        let mut shell = contexts.command("sh");
        let each = "\"$0\" list -A --kube-context $name && kubectl get crd -o json --context $name >/dev/null || exit";
        shell.args(["-c", &format!("for name; do {each}; done")]).arg(Helm::V3.program()).args(names);
        let mut table = Table::default();
        await_calm(&cluster);
        for _ in 0..turns(3) {
            table.add("a loop of `helm list -A` and `kubectl get crd -o json`", timed(&cluster, &shell));
            table.add("`audit`", timed_to(3, &cluster, &contexts.cli("audit", releases, &["--all-contexts"])));
        }
        table.print(title, true);
    };
    let names: Vec<_> = (0..CONTEXTS).map(|index| format!("cluster-{index}")).collect();
    for version in ["1.5.0", "1.14.1"] {
        cluster.helm_install(Helm::V3, "karpenter", &Chart::karpenter(releases, version), "kube-system").succeeds();
    }
    contexts.add(&names[0], &cluster, ADMIN);
    beside_loop(&contexts, &names[..1], "One cluster with Karpenter alone");

    let add_ons = AddOn::all().expect("the benchmark needs the real charts");
    for add_on in &add_ons {
        [add_on.oldest(), add_on.newest()].iter().for_each(|version| add_on.install(&cluster, Helm::V3, version));
    }
    let template = releases.crd("1.14.1", NODEPOOLS);
    let crd = |index: usize| {
        let group = format!("other{index}.example.com");
        merged(template.clone(), json!({"metadata": {"name": format!("nodepools.{group}")}, "spec": {"group": group}}))
    };
    for index in add_ons.len() + 1..HELM_RELEASES {
        let (name, chart) = (format!("app-{index}"), Chart::new("app", "1.0.0"));
        chart.write(
            "templates/app.yaml",
            widget_controller("1.0.0").named(&name).in_namespace("default").deployment.to_string(),
        );
        if index % 4 == 0 {
            chart.write("crds/crd.yaml", serde_saphyr::to_string(&crd(index)).unwrap());
        }
        cluster.helm_install(Helm::V3, &name, &chart, "default").succeeds();
    }
    cluster.create_all(&Vec::from_iter((cluster.crd_revisions().len()..CRDS_IN_ALL).map(|index| crd(1000 + index))));
    names[1..].iter().for_each(|name| contexts.add(name, &cluster, ADMIN));
    beside_loop(
        &contexts,
        &names,
        &format!("{CONTEXTS} contexts of {CRDS_IN_ALL} CRDs and {HELM_RELEASES} Helm releases"),
    );
}

pub fn offline(releases: &Releases) {
    let (cluster, examples) = (Cluster::start(), releases.examples("1.14.1"));
    cluster.install_crds(releases, "1.14.1");
    for count in [1, 1000] {
        let folder = scratch();
        for (index, example) in examples.iter().cycle().take(count).enumerate() {
            let object = merged(example.clone(), json!({"metadata": {"name": format!("object-{index}")}}));
            write_file(folder.path().join(format!("{index}.yaml")), serde_saphyr::to_string(&object).unwrap());
        }
        let (path, nowhere) = (folder.path().to_str().unwrap(), Contexts::default());
        let plan = nowhere.cli("plan", releases, &["--from", "1.5.0", "--to", "1.14.1", "--objects", path]);
        let mut kubectl = cluster.command(kubernetes_tool("kubectl"));
        kubectl.args(["apply", "--server-side", "--dry-run=server", "-f", path]);
        let mut table = Table::default();
        await_calm(&cluster);
        for _ in 0..turns(3) {
            table.add("`kubectl apply --dry-run=server`", timed(&cluster, &kubectl));
            table.add("`plan --from --to --objects`", timed(&cluster, &plan));
        }
        table.print(&format!("Manifests: {count}"), true);
    }
}
