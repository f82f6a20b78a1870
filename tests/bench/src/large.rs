//! Peak memory on large objects, large metadata, and several add-ons with large CRDs at once.

use std::time::Instant;

use support::*;

use crate::measure::*;

const ADD_ONS: usize = 5;
const STACK: [&str; 2] = ["80.4.1", "88.5.3"];

pub fn run(_: &Releases) {
    let mut table = Table::default();
    let filled = |bytes: usize| "x".repeat(bytes);
    widgets(&mut table, "500 objects of 500 kB", 500, json!({"spec": {"data": filled(500_000)}}));
    let annotated = json!({"metadata": {"annotations": {"example.com/copy": filled(250_000)}}});
    widgets(&mut table, "300 objects with a 250 kB annotation", 300, annotated);
    add_ons(&mut table);
    table.print("Large inputs", false);
}

/// The upgrade removes a field, so every object is read, and it changes the storage version, so each is rewritten.
fn widgets(table: &mut Table, load: &str, count: usize, bulk: Value) {
    let cluster = Cluster::start();
    let releases =
        widget_releases(&[widget_crd_with(&["v1"], &["data", "old"]), widget_crd_with(&["v1", "v2"], &["data"])]);
    cluster.install_crds(&releases, "1.0.0");
    let object = |index| merged(widget("v1", &format!("widget-{index}"), json!({})), bulk.clone());
    cluster.create_all(&(0..count).map(object).collect::<Vec<_>>());
    table.add(
        &format!("`plan`, {load}"),
        timed(&cluster, &cluster.for_widgets("plan", &releases, "2.0.0").into_command()),
    );

    cluster.install_operator_without_guards();
    cluster.let_operator_manage(&[GROUP]);
    let turn = until_in_sync(&cluster, &releases, "2.0.0", &[("widgets".into(), widget_spec(&releases))]);
    table.add(&format!("`run`, {load}"), turn);
    assert_eq!(cluster.stored_versions(WIDGETS), ["v2"]);
}

/// Copies of kube-prometheus-stack under groups of their own, each with stale CRDs and objects of its largest kinds.
fn add_ons(table: &mut Table) {
    let chart = Releases::real("charts/kube-prometheus-stack").expect("the benchmark needs the real charts");
    let cluster = Cluster::start();
    cluster.install_operator_without_guards();
    let (mut sources, mut syncs) = (Vec::new(), Vec::new());
    for name in (0..ADD_ONS).map(|index| format!("stack-{index}")) {
        let (group, source) = (format!("{name}.example.com"), Releases::empty());
        for version in STACK {
            for file in files_in(chart.path().join(version).join("charts/crds/crds")) {
                let crd = std::fs::read_to_string(&file).unwrap().replace("monitoring.coreos.com", &group);
                source.write(&format!("{version}/crds/{}", file.file_name().unwrap().display()), crd);
            }
        }
        cluster.install_crds(&source, STACK[0]);
        for (plural, kind) in [("prometheuses", "Prometheus"), ("alertmanagers", "Alertmanager")] {
            let object =
                json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": {"name": "main"}, "spec": {}});
            let path = format!("/apis/{group}/v1/namespaces/default/{plural}");
            let header = ("content-type", "application/json");
            eventually("the object is created", || {
                cluster.request(reqwest::Method::POST, &path, header, Some(&object))
            });
        }
        cluster.let_operator_manage(&[&group]);
        cluster.deploy(&widget_controller(STACK[1]).named(&name));
        syncs.push((
            name.clone(),
            merged(widget_spec(&source), json!({"deployment": {"name": name}, "groups": [group]})),
        ));
        sources.push(source);
    }
    let turn = until_in_sync(&cluster, &sources[0], STACK[1], &syncs);
    table.add(&format!("`run`, {ADD_ONS} add-ons of kube-prometheus-stack's size"), turn);
}

/// Starts the operator on CRDSyncs that are all there already.
fn until_in_sync(cluster: &Cluster, source: &Releases, version: &str, syncs: &[(String, Value)]) -> Turn {
    let crd = Outcome::of(cluster.command(binary()).arg("crd")).succeeds();
    cluster.apply(&parse_yaml(&crd.stdout)[0], "tester");
    syncs.iter().for_each(|(name, spec)| cluster.set_crdsync(name, spec.clone()));
    let (start, operator) = (Instant::now(), cluster.operator(source).start());
    for (name, _) in syncs {
        within(seconds(600), &format!("{name} is in sync"), || {
            cluster
                .status(name)
                .is_ok_and(|status| status.is("Ready", "True", "InSync") && status.0["crdVersion"] == version)
        });
    }
    let done = Some(milliseconds(start));
    // The objects are checked against the new schemas in the background.
    std::thread::sleep(seconds(15));
    Turn { updated: None, done, peak_mib: Some(memory_mib(&operator, "VmHWM")) }
}
