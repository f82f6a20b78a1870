//! `Ready` means that the API works, and a write of ours that breaks it is taken back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use support::*;

use crate::vocabulary::*;

/// A conversion webhook that changes only `apiVersion`, and the `clientConfig` that leads to it.
fn webhook(refuses: impl Fn(&Value) -> bool + Send + Sync + 'static) -> (Server, Value) {
    let identity = Identity::for_loopback();
    let server = Server::start(Some(&identity), move |request| {
        let review: Value = serde_json::from_slice(&request.body).unwrap();
        let asked = &review["request"];
        let convert = |object: &Value| merged(object.clone(), json!({"apiVersion": asked["desiredAPIVersion"]}));
        let objects: Vec<_> = items(&asked["objects"]).iter().map(convert).collect();
        let result = json!({"status": if refuses(&review) { "Failure" } else { "Success" }, "message": "not this one"});
        let response = json!({"uid": asked["uid"], "result": result, "convertedObjects": objects});
        Response::json(200, merged(review.clone(), json!({"request": null, "response": response})))
    });
    let client = json!({"url": format!("https://{}", server.address), "caBundle": to_base64(&identity.ca)});
    (server, client)
}

fn two_versions() -> Value {
    widget_crd_with(&["v1alpha1", "v1"], &["colour"])
}

fn follow_widgets(cluster: &Cluster, releases: &Releases) -> Operator {
    cluster.let_operator_manage(&[GROUP]);
    roll_out(cluster, &widget_controller("1.0.0"));
    let operator = cluster.operator(releases).args(&["--resync-seconds=1", "--no-default-crdsync"]).start();
    cluster.set_crdsync("widgets", widget_spec(releases));
    cluster.await_in_sync("widgets", "1.0.0");
    operator
}

#[test]
fn a_conversion_that_cannot_work_is_not_ready() {
    let (cluster, releases) = (Cluster::without_guards(), widget_releases(&[two_versions()]));
    let operator = follow_widgets(&cluster, &releases);
    let convert_through = |client: Value| {
        let conversion = converting(json!({}), client)["spec"]["conversion"].take();
        cluster.edit_crd(WIDGETS, &json!([{"op": "replace", "path": "/spec/conversion", "value": conversion}]));
    };

    // With no objects every list succeeds, and the first create would not.
    convert_through(json!({"service": {"namespace": "widgets", "name": "gone", "port": 9443}}));
    assert_mentions(&cluster.await_blocked("widgets", "WebhookServiceMissing"), &["widgets/gone", "does not exist"]);
    convert_through(json!({"service": {"namespace": "widgets", "name": "widgets", "port": 1234}}));
    cluster.await_status("widgets", "the port", |it| it.blockers("WebhookServiceMissing").contains("no such port"));

    let (_server, client) = webhook(|review| review["request"]["objects"].to_string().contains("ultraviolet"));
    convert_through(client);
    cluster.create(&widget("v1", "a", json!({"colour": "red"})));
    cluster.await_in_sync("widgets", "1.0.0");
    let last = cluster.create(&widget("v1", "z", json!({"colour": "ultraviolet"})));
    assert_mentions(&cluster.await_not_ready("widgets", "VersionNotListable"), &["v1alpha1", "not this one"]);
    await_metric(&operator, "unlistable_versions", 1.0);

    cluster.delete(&path_of(&last));
    cluster.await_in_sync("widgets", "1.0.0");
}

#[test]
fn a_write_that_breaks_a_list_is_undone_and_not_repeated_until_the_cause_changes() {
    // The second release asks the webhook in a form that it does not understand yet.
    let understands = Arc::new(AtomicBool::new(false));
    let flag = understands.clone();
    let (_server, client) =
        webhook(move |review| text(&review["apiVersion"]).ends_with("v1beta1") && !flag.load(Ordering::SeqCst));
    let breaking = merged(
        converting(widget_crd_with(&["v1alpha1", "v1"], &["colour", "shape"]), client.clone()),
        json!({"spec": {"conversion": {"webhook": {"conversionReviewVersions": ["v1beta1"]}}}}),
    );
    let releases = widget_releases(&[converting(two_versions(), client), breaking]);
    let cluster = Cluster::without_guards();
    let mut operator = follow_widgets(&cluster, &releases);
    cluster.create(&widget("v1", "first", json!({"colour": "red"})));
    let before = cluster.crd(WIDGETS)["spec"].take();

    cluster.deploy(&widget_controller("2.0.0"));
    assert_mentions(&cluster.await_blocked("widgets", "WriteUndone"), &[WIDGETS, "put back", "not this one"]);
    assert_brief(&await_state(&cluster, "widgets", WIDGETS, "WriteUndone"));
    assert_eq!(cluster.crd(WIDGETS)["spec"], before);
    assert_eq!(cluster.list(&objects_path(WIDGETS, "v1alpha1")).len(), 1);

    let generation = || cluster.crd(WIDGETS)["metadata"]["generation"].take();
    let undone = generation();
    await_passes(&operator, 2);
    operator.terminate();
    let operator = cluster.operator(&releases).args(&["--resync-seconds=1"]).start();
    await_passes(&operator, 2);
    assert_eq!(generation(), undone);

    // Without its record, the write is tried and taken back once more.
    cluster.run_kubectl(&format!("annotate crd {WIDGETS} karpenter-crd-operator.dev/undone-")).succeeds();
    eventually("the write was tried again", || generation() != undone && cluster.crd(WIDGETS)["spec"] == before);
    await_state(&cluster, "widgets", WIDGETS, "WriteUndone");

    understands.store(true, Ordering::SeqCst);
    cluster.finish_rollout(&widget_controller("2.0.0"));
    cluster.await_in_sync("widgets", "2.0.0");
    cluster.assert_crds(&releases, "2.0.0");
    assert_eq!(cluster.crd(WIDGETS)["metadata"]["annotations"]["karpenter-crd-operator.dev/undone"], Value::Null);
}
