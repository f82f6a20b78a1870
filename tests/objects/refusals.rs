//! Admission webhooks that refuse or alter an object's rewrite.

use std::sync::{Arc, Mutex};

use support::*;

use crate::{admission::Admission, steps::*};

const REFUSED: &str = "w007";

fn any_widget() -> String {
    path_of(&widget("v1alpha1", "w000", json!({})))
}

/// Denies one Widget with whatever `status` holds just then, unless that is null.
fn denying<'a>(cluster: &'a Cluster, status: &Arc<Mutex<Value>>) -> Admission<'a> {
    let status = status.clone();
    Admission::of(cluster, &any_widget(), "Validating", move |widget| {
        let status = status.lock().unwrap();
        json!({"allowed": name_of(widget) != REFUSED || status.is_null(), "status": *status})
    })
}

#[test]
fn a_refusal_concerns_its_object_alone_whatever_its_code_or_wording() {
    let cluster = Cluster::start();
    let releases = begin_with(&cluster, &moving_to_v1(), &widgets("v1alpha1", 30));
    let status = Arc::default();
    let _webhook = denying(&cluster, &status);
    let secret = json!({"name": "creds", "kind": "secrets"});
    for denial in [
        json!({"code": 404, "reason": "NotFound", "message": "secrets \"creds\" not found", "details": secret}),
        json!({"code": 409, "reason": "Conflict", "message": "the object has been modified"}),
        json!({"code": 500, "message": "the policy engine failed"}),
        json!({"code": 403, "reason": "Forbidden", "message": "User \"x\" cannot patch resource \"widgets\""}),
        json!({"code": 401, "reason": "Unauthorized", "message": "the registry wants a login"}),
        json!({"code": 429, "message": "over quota", "details": {"retryAfterSeconds": 1}}),
        json!({"code": 500, "message": "conversion webhook for example.org/v1, Kind=Gadget failed"}),
    ] {
        *status.lock().unwrap() = denial.clone();
        let sync = sync_widgets(&cluster, &releases, "2.0.0", &["--wait-seconds", "1"]);
        sync.exits(3).mentions(&["ObjectRejected", REFUSED, text(&denial["message"])]);
        assert_eq!(cluster.count_stored_as(WIDGETS, "v1"), 29, "{denial}");
        assert_eq!(cluster.stored_versions(WIDGETS), ["v1alpha1", "v1"], "{denial}");
        // So that the next denial meets a whole sweep too.
        cluster.run_kubectl(&format!("annotate crd {WIDGETS} karpenter-crd-operator.dev/migrated-")).succeeds();
    }
    sync_widgets(&cluster, &releases, "3.0.0", &[]).exits(3).mentions(&[REFUSED]);
    cluster.assert_crds(&releases, "2.0.0");

    *status.lock().unwrap() = Value::Null;
    sync_widgets(&cluster, &releases, "3.0.0", &[]).succeeds();
    assert_eq!(cluster.count_stored_as(WIDGETS, "v1"), 30);
}

#[test]
fn later_tries_touch_only_the_refused_object_and_the_alert_holds() {
    let cluster = Cluster::without_guards();
    let releases = begin_with(&cluster, &moving_to_v1(), &widgets("v1alpha1", 100));
    let _webhook = denying(&cluster, &Arc::new(Mutex::new(json!({"message": "frozen by policy"}))));
    cluster.let_operator_manage(&[GROUP]);
    let operator = cluster.operator(&releases).args(&["--no-default-crdsync"]).start();
    cluster.deploy(&widget_controller("2.0.0"));
    cluster.set_crdsync("widgets", widget_spec(&releases));
    assert_mentions(&cluster.await_blocked("widgets", "ObjectRejected"), &[REFUSED, "frozen by policy"]);
    let is_alerting =
        || operator.metrics().lines().any(|line| line.contains("blocked{") && line.contains("ObjectRejected"));
    eventually("the metric shows it", is_alerting);

    let audit = cluster.audit(OPERATOR_USER);
    let rewrites = || audit.matching(|request| request.verb == "patch" && request.resource == "widgets");
    eventually("the object has been tried twice more", || {
        assert!(is_alerting(), "the metric dropped out");
        rewrites().len() >= 2
    });
    assert!(rewrites().iter().all(|rewrite| rewrite.name == REFUSED), "{:?}", rewrites());
    assert_eq!(cluster.count_stored_as(WIDGETS, "v1"), 99);

    cluster.delete(&path_of(&widget("v1", REFUSED, json!({}))));
    cluster.await_in_sync("widgets", "2.0.0");
    assert_eq!(cluster.stored_versions(WIDGETS), ["v1"]);
}

#[test]
fn a_rewrite_that_a_mutating_webhook_would_alter_is_not_made() {
    let cluster = Cluster::start();
    let releases = begin_with(&cluster, &moving_to_v1(), &widgets("v1alpha1", 20));
    let webhook = Admission::of(&cluster, &any_widget(), "Mutating", |_| {
        let patch = json!([{"op": "replace", "path": "/spec/image", "value": "mirror/web"}]);
        json!({"allowed": true, "patchType": "JSONPatch", "patch": to_base64(patch.to_string())})
    });
    let unaltered = || cluster.stored(WIDGETS).iter().filter(|it| it["spec"]["image"] == "web").count();

    let blocked = sync_widgets(&cluster, &releases, "2.0.0", &[]).exits(3);
    let blocked = blocked.mentions(&["ValueWouldBeLost", "w000", "spec.image", "mutating webhook", "Exempt"]);
    assert_eq!((unaltered(), cluster.count_stored_as(WIDGETS, "v1")), (20, 0));

    // All but one are exempted, and that one's value is given up.
    cluster.delete(&path_of(&widget("v1", "w000", json!({}))));
    cluster.create(&merged(widgets("v1", 1).remove(0), json!({"metadata": {"labels": {"mirrored": "yes"}}})));
    let selector = json!({"matchLabels": {"mirrored": "yes"}});
    cluster.patch(
        &webhook.configuration,
        &json!([{"op": "add", "path": "/webhooks/0/objectSelector", "value": selector}]),
    );
    let probe = format!("{}?dryRun=All", path_of(&widget("v1", "w001", json!({}))));
    eventually("the others are exempt", || cluster.patch(&probe, &json!({}))["spec"]["image"] == "web");
    sync_widgets(&cluster, &releases, "2.0.0", &[]).exits(3).mentions(&["w000"]);
    assert_eq!((unaltered(), cluster.count_stored_as(WIDGETS, "v1")), (20, 20));

    let entries = blocked.entries_to_accept().join(",");
    let accepted = sync_widgets(&cluster, &releases, "2.0.0", &["--accept-loss", &entries]).succeeds();
    assert_eq!((unaltered(), cluster.stored_versions(WIDGETS)), (19, vec!["v1".into()]));
    accepted.mentions(&["w000", "loses spec.image", "as spec.acceptLoss allows"]);
}

#[test]
fn an_admission_webhook_that_hangs_on_one_object_stops_no_other() {
    let cluster = Cluster::start();
    let releases = begin_with(&cluster, &moving_to_v1(), &widgets("v1alpha1", 30));
    let webhook = Admission::of(&cluster, &any_widget(), "Validating", |widget| {
        if name_of(widget) == REFUSED {
            std::thread::sleep(seconds(40));
        }
        json!({"allowed": true})
    });
    cluster.patch(&webhook.configuration, &json!([{"op": "add", "path": "/webhooks/0/timeoutSeconds", "value": 30}]));
    sync_widgets(&cluster, &releases, "2.0.0", &["--wait-seconds", "0"])
        .exits(3)
        .mentions(&["ObjectRejected", REFUSED]);
    assert_eq!(cluster.count_stored_as(WIDGETS, "v1"), 29);
}

#[test]
fn a_conversion_webhook_that_refuses_one_object_stops_no_other() {
    let (cluster, identity) = (Cluster::start(), Identity::for_loopback());
    let releases = begin_with(&cluster, &moving_to_v1(), &widgets("v1alpha1", 30));
    let webhook = Server::start(Some(&identity), |request: Request| {
        let review: Value = serde_json::from_slice(&request.body).unwrap();
        let (asked, mut result) = (&review["request"], json!({"status": "Success"}));
        if items(&asked["objects"]).iter().any(|widget| name_of(widget) == REFUSED) {
            result = json!({"status": "Failure", "message": "its image has no tag"});
        }
        let convert = |widget: &Value| merged(widget.clone(), json!({"apiVersion": asked["desiredAPIVersion"]}));
        let objects: Value = items(&asked["objects"]).iter().map(convert).collect();
        let response = json!({"uid": asked["uid"], "result": result, "convertedObjects": objects});
        Response::json(200, merged(review.clone(), json!({"request": null, "response": response})))
    });
    // The add-on's own installer has set the webhook up, and moved the storage version.
    replace_crds(&cluster, &releases, "2.0.0");
    let config = json!({"url": format!("https://{}", webhook.address), "caBundle": to_base64(&identity.ca)});
    let conversion =
        json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": config}});
    cluster.patch(&crd_path(WIDGETS), &json!({"spec": {"conversion": conversion}}));

    for _ in 0..2 {
        let sync = sync_widgets(&cluster, &releases, "2.0.0", &["--wait-seconds", "0"]);
        sync.exits(3).mentions(&["ObjectRejected", REFUSED, "its image has no tag"]);
        assert_eq!(cluster.count_stored_as(WIDGETS, "v1"), 29);
        assert_eq!(cluster.stored_versions(WIDGETS), ["v1alpha1", "v1"]);
    }
}
