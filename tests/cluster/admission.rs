//! Admission webhooks that get in a migration's way, at a point that does not depend on timing.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
    mpsc,
};

use support::*;

/// Is asked about every write of some NodeClaims, until it is dropped.
pub struct Admission<'a> {
    cluster: &'a Cluster,
    configuration: String,
    _server: Server,
}

impl<'a> Admission<'a> {
    pub fn denying(cluster: &'a Cluster, claims: &[usize], message: &'static str) -> Self {
        Self::start(cluster, claims, move |request| {
            let review: Value = serde_json::from_slice(&request.body).unwrap();
            let response = json!({"uid": review["request"]["uid"], "allowed": false, "status": {"message": message}});
            let answer = merged(review, json!({"request": null, "response": response}));
            Response::new(200, answer.to_string()).header("content-type", "application/json")
        })
    }

    fn start(cluster: &'a Cluster, claims: &[usize], handler: impl Handler) -> Self {
        for claim in claims.iter().map(|index| node_claim("v1beta1", &claim_name(*index))) {
            cluster.patch(&path_of(&claim), &json!({"metadata": {"labels": {"reviewed": "true"}}}));
        }
        let identity = Identity::for_loopback();
        let server = Server::start(Some(&identity), handler);
        let client = json!({"url": format!("https://{}", server.address), "caBundle": to_base64(&identity.ca)});
        let settings = json!({"clientConfig": client, "objectSelector": {"matchLabels": {"reviewed": "true"}}});
        let configuration = path_of(&cluster.create(&validating_webhook("policy.example.com", settings)));
        Self { cluster, configuration, _server: server }
    }
}

impl Drop for Admission<'_> {
    fn drop(&mut self) {
        let _ = self.cluster.try_delete(&self.configuration);
    }
}

/// A configuration whose one webhook is asked about updates in the group `karpenter.sh`.
pub fn validating_webhook(name: &str, settings: Value) -> Value {
    let rule =
        json!({"apiGroups": ["karpenter.sh"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["*/*"]});
    let webhook = json!({"name": name, "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 30, "rules": [rule]});
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": name}, "webhooks": [merged(webhook, settings)],
    })
}

/// Keeps every write of some NodeClaims waiting. When it is dropped, the waiting writes fail and later ones pass.
pub struct Hold<'a> {
    arrivals: mpsc::Receiver<()>,
    released: Arc<AtomicBool>,
    _admission: Admission<'a>,
}

impl<'a> Hold<'a> {
    pub fn on(cluster: &'a Cluster, claims: &[usize]) -> Self {
        let ((arrived, arrivals), released) = (mpsc::channel(), Arc::new(AtomicBool::new(false)));
        let is_released = released.clone();
        let admission = Admission::start(cluster, claims, move |_| {
            let _ = arrived.send(());
            eventually("the hold is released", || is_released.load(Ordering::SeqCst));
            Response::new(503, "")
        });
        Self { arrivals, released, _admission: admission }
    }

    pub fn await_rewrite(&self) {
        self.arrivals.recv_timeout(PATIENCE).expect("the operator rewrites a held NodeClaim");
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.released.store(true, Ordering::SeqCst);
    }
}
