//! An admission webhook that decides as a test tells it to.

use support::*;

/// Is asked about updates until it is dropped.
pub struct Admission<'a> {
    cluster: &'a Cluster,
    pub configuration: String,
    _server: Server,
}

impl<'a> Admission<'a> {
    /// For the API group of the object at that path. `kind` is `Validating` or `Mutating`. `decide` gives the `response` for an object.
    pub fn of(
        cluster: &'a Cluster,
        object: &str,
        kind: &str,
        decide: impl Fn(&Value) -> Value + Send + Sync + 'static,
    ) -> Self {
        let (identity, (asked, questions)) = (Identity::for_loopback(), std::sync::mpsc::channel());
        let server = Server::start(Some(&identity), move |request: Request| {
            let _ = asked.send(());
            let review: Value = serde_json::from_slice(&request.body).unwrap();
            let response = merged(decide(&review["request"]["object"]), json!({"uid": review["request"]["uid"]}));
            Response::json(200, merged(review, json!({"request": null, "response": response})))
        });
        let configuration = cluster.create(&json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": format!("{kind}WebhookConfiguration"),
            "metadata": {"name": "policy.example.com"},
            "webhooks": [{
                "name": "policy.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
                "clientConfig": {"url": format!("https://{}", server.address), "caBundle": to_base64(&identity.ca)},
                "rules": [{"apiGroups": [object.split('/').nth(2)], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["*/*"]}],
            }],
        }));
        let probe = format!("{object}?dryRun=All");
        eventually("the API server asks the webhook", || {
            let _ = cluster.try_patch(&probe, &json!({}));
            questions.try_recv()
        });
        Self { cluster, configuration: path_of(&configuration), _server: server }
    }
}

impl Drop for Admission<'_> {
    fn drop(&mut self) {
        let _ = self.cluster.try_delete(&self.configuration);
    }
}
