//! What `audit` finds in any CRD, with no source, and what its commands do about it.

use support::*;

/// The only finding, which must have this reason.
#[track_caller]
fn finding(fleet: &Contexts, reason: &str) -> Value {
    eventually(&format!("the audit finds {reason}"), || {
        let audit = fleet.audit(Releases::samples(), &["-o", "json"]);
        match items(&audit.json()["clusters"][0]["findings"]) {
            [only] if only["reason"] == reason && audit.code == Some(3) => Ok(only.clone()),
            _ => Err(audit.text()),
        }
    })
}

#[track_caller]
fn await_healthy(fleet: &Contexts) {
    eventually("the audit finds nothing", || fleet.audit(Releases::samples(), &[]).code == Some(0));
}

/// With one Widget, stored as v1alpha1.
fn start() -> (Cluster, Contexts) {
    let (cluster, mut fleet) = (Cluster::start(), Contexts::default());
    fleet.add("only", &cluster, PIPELINE);
    cluster.apply(&widget_crd_with(&["v1alpha1"], &["a", "b"]), "tester");
    cluster.create(&widget("v1alpha1", "one", json!({"b": "kept"})));
    (cluster, fleet)
}

fn with_webhook(crd: Value) -> Value {
    let service = json!({"service": {"namespace": "default", "name": "gone"}});
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": service});
    merged(crd, json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}))
}

#[test]
fn an_unmigrated_version_is_rewritten_only_where_no_field_would_go() {
    let (cluster, fleet) = start();
    await_healthy(&fleet);
    let mut narrower = widget_crd_with(&["v1alpha1", "v1"], &["a", "b"]);
    take(&mut narrower, "/spec/versions/1/schema/openAPIV3Schema/properties/spec/properties/b");
    cluster.apply(&narrower, "tester");
    let found = finding(&fleet, "StoredVersionsUnmigrated");
    assert_mentions(text(&found["remedy"]), &["may erase values"]);
    fleet.shell(text(&found["command"])).succeeds();
    assert_eq!(cluster.count_stored_as(WIDGETS, "v1"), 0);

    cluster.apply(&widget_crd_with(&["v1alpha1", "v1"], &["a", "b"]), "tester");
    eventually("v1 has the field", || cluster.list(&objects_path(WIDGETS, "v1"))[0]["spec"]["b"] == "kept");
    fleet.shell(text(&finding(&fleet, "StoredVersionsUnmigrated")["command"])).succeeds();
    assert_eq!(cluster.count_stored_as(WIDGETS, "v1"), 1);
    assert_eq!(cluster.list(&objects_path(WIDGETS, "v1"))[0]["spec"]["b"], "kept");
    await_healthy(&fleet);
}

#[test]
fn a_missing_service_and_a_dead_webhook_are_told_apart() {
    let (cluster, fleet) = start();
    cluster.apply(&with_webhook(widget_crd_with(&["v1alpha1"], &["a", "b"])), "tester");
    fleet.shell(text(&finding(&fleet, "WebhookServiceMissing")["command"])).succeeds();
    await_healthy(&fleet);

    cluster.apply(&with_webhook(widget_crd_with(&["v1", "v1alpha1"], &["a", "b"])), "tester");
    eventually("v1 needs the webhook", || {
        cluster.try_get(&objects_path(WIDGETS, "v1")).is_err_and(|it| it.code != 404)
    });
    let found = finding(&fleet, "WebhookServiceMissing");
    cluster.no_crd_changes(|| fleet.shell(text(&found["command"])).succeeds());

    let metadata = json!({"name": "gone", "namespace": "default"});
    cluster.create(
        &json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"ports": [{"port": 443}]}}),
    );
    assert_mentions(text(&finding(&fleet, "VersionNotListable")["message"]), &["v1"]);
}

#[test]
fn stranded_objects_and_a_waiting_deletion_are_named() {
    let (cluster, fleet) = start();
    cluster.apply(&widget_crd_with(&["v1alpha1", "v1"], &["a", "b"]), "tester");
    cluster.patch(&format!("{}/status", crd_path(WIDGETS)), &json!({"status": {"storedVersions": ["v1"]}}));
    cluster.apply(&widget_crd_with(&["v1"], &["a", "b"]), "tester");
    assert_mentions(text(&finding(&fleet, "ObjectsStranded")["message"]), &["v1alpha1"]);

    cluster.apply(&widget_crd_with(&["v1alpha1", "v1"], &["a", "b"]), "tester");
    await_healthy(&fleet);
    let path = path_of(&widget("v1", "one", json!({})));
    cluster.patch(&path, &json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    cluster.delete(&crd_path(WIDGETS));
    let found = finding(&fleet, "CRDTerminating");
    assert_mentions(text(&found["message"]), &["default/one", "example.com/hold"]);
    // A deletion that has only just begun may still end by itself.
    fleet.shell(text(&found["command"])).succeeds();
    assert!(cluster.exists(&path));
}
