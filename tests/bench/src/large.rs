//! Peak memory on large objects and large metadata.

use support::*;

use crate::measure::*;

pub fn run(_: &Releases) {
    let mut table = Table::default();
    let filled = |bytes: usize| "x".repeat(bytes);
    widgets(&mut table, "500 objects of 500 kB", 500, json!({"spec": {"data": filled(500_000)}}));
    let annotated = json!({"metadata": {"annotations": {"example.com/copy": filled(250_000)}}});
    widgets(&mut table, "300 objects with a 250 kB annotation", 300, annotated);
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
    let turn = until_in_sync(&cluster, &releases, &[("widgets".into(), "2.0.0".into(), widget_spec(&releases))]);
    table.add(&format!("`run`, {load}"), turn);
    assert_eq!(cluster.stored_versions(WIDGETS), ["v2"]);
}
