//! What a user really asked of the API server, from its audit log.

use serde_json::{Value, json};

use super::{ADMIN, Cluster, text};

pub(super) const LOG: &str = "audit.log";

pub(super) fn policy() -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived", "ResponseStarted"],
        "rules": [{"level": "None", "users": [ADMIN, "system:apiserver"]}, {"level": "Metadata"}],
    })
}

/// A finished request.
#[derive(Clone, Debug, PartialEq)]
pub struct Audited {
    pub verb: String,
    /// The plural, such as `customresourcedefinitions`.
    pub resource: String,
    pub subresource: String,
    pub name: String,
    pub uri: String,
    pub code: u64,
}

impl Audited {
    pub fn is_dry_run(&self) -> bool {
        self.uri.contains("dryRun=")
    }

    /// An attempt to change something, be it refused. Renewing the Lease and asking about rights do not count.
    pub fn is_write(&self) -> bool {
        let reads = ["get", "list", "watch"].contains(&self.verb.as_str());
        !reads && !self.is_dry_run() && self.resource != "leases" && !self.resource.ends_with("reviews")
    }

    pub fn is_crd_write(&self, name: &str) -> bool {
        self.is_write() && self.resource == "customresourcedefinitions" && self.name == name
    }
}

/// The requests of one user since [`Cluster::audit`] was called.
pub struct Audit<'a> {
    cluster: &'a Cluster,
    user: String,
    offset: usize,
}

impl Cluster {
    /// Starts counting a user's requests: `OPERATOR_USER`, `PIPELINE` or a ServiceAccount's user name.
    pub fn audit(&self, user: &str) -> Audit<'_> {
        Audit { cluster: self, user: user.into(), offset: self.audit_log().len() }
    }

    /// The log up to its last complete line.
    fn audit_log(&self) -> String {
        let mut log = std::fs::read_to_string(self.folder().join(LOG)).unwrap_or_default();
        log.truncate(log.rfind('\n').map_or(0, |end| end + 1));
        log
    }
}

impl Audit<'_> {
    pub fn requests(&self) -> Vec<Audited> {
        let log = self.cluster.audit_log();
        let events = log[self.offset..].lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let audited = |event: Value| Audited {
            verb: text(&event["verb"]).into(),
            resource: text(&event["objectRef"]["resource"]).into(),
            subresource: text(&event["objectRef"]["subresource"]).into(),
            name: text(&event["objectRef"]["name"]).into(),
            uri: text(&event["requestURI"]).into(),
            code: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
        };
        events.filter(|event| event["user"]["username"] == *self.user).map(audited).collect()
    }

    pub fn matching(&self, wanted: impl Fn(&Audited) -> bool) -> Vec<Audited> {
        self.requests().into_iter().filter(wanted).collect()
    }

    pub fn writes(&self) -> Vec<Audited> {
        self.matching(Audited::is_write)
    }

    pub fn dry_runs(&self) -> Vec<Audited> {
        self.matching(Audited::is_dry_run)
    }

    pub fn lists_of(&self, plural: &str) -> Vec<Audited> {
        self.matching(|request| request.verb == "list" && request.resource == plural)
    }
}
