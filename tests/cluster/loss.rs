//! What a new schema would do to stored objects.

use support::*;

#[test]
fn only_a_value_that_the_server_would_prune_blocks() {
    let cluster = Cluster::start();
    let string = json!({"type": "string"});
    let list_of = |item: Value| json!({"type": "array", "items": object_of(item)});
    let first = json!({
        "spec": object_of(json!({
            "unused": string, "size": {"type": "integer"}, "ports": list_of(json!({"name": string, "alias": string})),
            "tags": object_of(json!({"team": string})), "extra": object_of(json!({"note": string})),
        })),
        "status": object_of(json!({"phase": string, "retired": string})),
    });
    let changed = |base: &Value, fields: Value| merged(base.clone(), json!({"spec": {"properties": fields}}));
    // Fields leave the schema, but no object loses a value that matters.
    let harmless = changed(
        &merged(first.clone(), json!({"status": {"properties": {"retired": null}}})),
        json!({
            "unused": null, "tags": {"properties": null, "additionalProperties": string},
            "extra": {"properties": null, "x-kubernetes-preserve-unknown-fields": true},
        }),
    );
    let rule = json!([{"rule": "self % 2 == 0", "message": "size must be even"}]);
    let stricter = changed(
        &harmless,
        json!({"size": {"x-kubernetes-validations": rule}, "tags": {"additionalProperties": {"maxLength": 2}}}),
    );
    let lossy = changed(&stricter, json!({"ports": {"items": {"properties": {"alias": null}}}}));
    let releases =
        widget_releases(&[first, harmless, stricter, lossy].map(|properties| widget_crd(&["v1"], properties)));
    let sync = |version| cluster.for_widgets("sync", &releases, version).output();

    sync("1.0.0").succeeds();
    let ports = json!([{"name": "a"}, {"name": "b", "alias": "web"}]);
    let spec = json!({"size": 3, "ports": ports, "tags": {"team": "core"}, "extra": {"note": "hi"}});
    let full =
        path_of(&cluster.create(&merged(widget("v1", "full", spec.clone()), json!({"status": {"retired": "yes"}}))));
    cluster.create(&widget("v1", "plain", json!({"size": 2})));

    sync("2.0.0").succeeds();
    assert_eq!(cluster.patch(&full, &json!({"metadata": {"labels": {"touched": "yes"}}}))["spec"], spec);

    let plan = cluster.for_widgets("plan", &releases, "3.0.0").args(&["-o", "json"]).output().succeeds().json();
    let invalid = findings(&plan["warnings"], "ObjectInvalid");
    assert_mentions(&invalid, &["full", "spec.size", "size must be even", "spec.tags"]);
    assert!(!invalid.contains("plain"), "{invalid}");
    sync("3.0.0").succeeds();

    cluster.no_crd_changes(|| sync("4.0.0").exits(3).mentions(&["full", "spec.ports[1].alias"]));
    cluster.patch(&full, &json!({"spec": {"size": 4, "tags": null, "ports": [{"name": "b"}]}}));
    sync("4.0.0").succeeds();
    cluster.assert_crds(&releases, "4.0.0");

    a_status_value_counts_when_drift_is_repaired(&cluster, &releases);
    one_refused_crd_holds_the_whole_set(&cluster);
}

fn a_status_value_counts_when_drift_is_repaired(cluster: &Cluster, releases: &Releases) {
    let path = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/added";
    cluster.edit_crd(WIDGETS, &json!([{"op": "add", "path": path, "value": {"type": "string"}}]));
    let set = || cluster.patch(&path_of(&widget("v1", "plain", json!({}))), &json!({"status": {"added": "x"}}));
    eventually("the field is stored", || set()["status"]["added"] == "x");
    cluster.for_widgets("sync", releases, "4.0.0").output().exits(3).mentions(&["plain", "status.added"]);
}

fn one_refused_crd_holds_the_whole_set(cluster: &Cluster) {
    let releases = Releases::samples().only(&["1.6.0", "1.9.0"]);
    let mut broken = releases.crd("1.9.0", NODEPOOLS);
    broken["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["x-kubernetes-validations"] =
        json!([{"rule": "self.nonsense"}]);
    releases.write("1.9.0/crds/nodepools.yaml", broken.to_string());

    cluster.sync(&releases, &["--to", "1.6.0"]).succeeds();
    cluster.no_crd_changes(|| cluster.sync(&releases, &["--to", "1.9.0"]).exits(3).mentions(&[NODEPOOLS, "nonsense"]));
}
