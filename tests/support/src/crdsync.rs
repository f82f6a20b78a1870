//! Writing CRDSyncs, and reading what the operator reports on them.

use serde_json::{Value, json};

use super::{Api, assert_local, eventually, items, text};

pub const CRDSYNCS: &str = "/apis/karpenter-crd-operator.dev/v1alpha1/crdsyncs";

pub fn crdsync(name: &str, spec: Value) -> Value {
    if let Some(url) = spec["source"]["url"].as_str() {
        assert_local(url);
    }
    json!({"apiVersion": "karpenter-crd-operator.dev/v1alpha1", "kind": "CRDSync", "metadata": {"name": name}, "spec": spec})
}

/// A CRDSync's status.
#[derive(Debug)]
pub struct Status(pub Value);

impl Status {
    /// The condition of that type, or null.
    pub fn condition(&self, kind: &str) -> &Value {
        items(&self.0["conditions"]).iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
    }

    pub fn is(&self, kind: &str, status: &str, reason: &str) -> bool {
        self.condition(kind)["status"] == status && self.condition(kind)["reason"] == reason
    }

    pub fn message(&self, kind: &str) -> &str {
        text(&self.condition(kind)["message"])
    }

    pub fn warnings(&self, reason: &str) -> String {
        findings(&self.0["warnings"], reason)
    }

    pub fn blockers(&self, reason: &str) -> String {
        findings(&self.0["blockers"], reason)
    }
}

/// Object, message and remedy of each blocker or warning with that reason, one a line. Empty if there is none.
pub fn findings(list: &Value, reason: &str) -> String {
    let line = |it: &Value| format!("{} {} {}\n", text(&it["object"]), text(&it["message"]), text(&it["remedy"]));
    items(list).iter().filter(|finding| finding["reason"] == reason).map(line).collect()
}

impl Api {
    /// Creates a CRDSync, or replaces the spec that an earlier call gave it.
    #[track_caller]
    pub fn set_crdsync(&self, name: &str, spec: Value) {
        self.apply(&crdsync(name, spec), "tester");
    }

    /// The status of a CRDSync, if it describes the current spec.
    pub fn status(&self, name: &str) -> Result<Status, String> {
        let mut sync = self.try_get(&format!("{CRDSYNCS}/{name}")).map_err(|refusal| refusal.to_string())?;
        if sync["status"]["observedGeneration"] != sync["metadata"]["generation"] {
            return Err(format!("a status of an older generation: {}", sync["status"]));
        }
        Ok(Status(sync["status"].take()))
    }

    #[track_caller]
    pub fn await_status(&self, name: &str, what: &str, holds: impl Fn(&Status) -> bool) -> Status {
        eventually(&format!("CRDSync {name} reports {what}"), || {
            self.status(name).and_then(|status| if holds(&status) { Ok(status) } else { Err(status.0.to_string()) })
        })
    }

    /// Waits for `Ready` with the CRDs of that release.
    #[track_caller]
    pub fn await_in_sync(&self, name: &str, version: &str) -> Status {
        self.await_status(name, &format!("InSync at {version}"), |status| {
            status.is("Ready", "True", "InSync") && status.0["crdVersion"] == version
        })
    }

    /// Waits for `Ready` to be false for that reason, and returns its message.
    #[track_caller]
    pub fn await_not_ready(&self, name: &str, reason: &str) -> String {
        self.await_status(name, reason, |status| status.is("Ready", "False", reason)).message("Ready").into()
    }

    /// Waits for a blocker, and returns what the status says of it.
    #[track_caller]
    pub fn await_blocked(&self, name: &str, reason: &str) -> String {
        let status = self.await_status(name, reason, |status| {
            status.condition("Stalled")["status"] == "True" && !status.blockers(reason).is_empty()
        });
        assert_eq!(status.condition("Ready")["status"], "False", "{status:?}");
        status.blockers(reason)
    }

    /// Waits for a warning, and returns what the status says of it.
    #[track_caller]
    pub fn await_warning(&self, name: &str, reason: &str) -> String {
        self.await_status(name, reason, |status| !status.warnings(reason).is_empty()).warnings(reason)
    }

    /// Waits for an Event on a CRDSync.
    #[track_caller]
    pub fn await_event(&self, name: &str, reason: &str) -> Value {
        let path =
            format!("/api/v1/namespaces/default/events?fieldSelector=involvedObject.name={name},reason={reason}");
        eventually(&format!("CRDSync {name} has an Event {reason}"), || self.list(&path).pop())
    }
}
