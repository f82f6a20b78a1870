//! Failed requests, and what a person can do about each kind.

use kube::core::Status;

use super::Call;
use crate::model::finding::{Finding, Reason};

#[derive(Clone, Debug)]
pub struct ApiError(Box<(Call, Status)>);

impl ApiError {
    pub(super) fn unanswered(call: &Call, message: String) -> Self {
        Self::new(call, Status { message, ..Status::default() })
    }

    pub(super) fn refused(call: &Call, code: http::StatusCode, body: &[u8]) -> Self {
        let mut status: Status = serde_json::from_slice(body).unwrap_or_default();
        status.code = code.as_u16();
        if status.message.is_empty() {
            status.message = code.to_string();
        }
        Self::new(call, status)
    }

    fn new(call: &Call, status: Status) -> Self {
        Self(Box::new((Call { body: None, ..call.clone() }, status)))
    }

    /// The HTTP status, or 0 if there was no answer.
    pub fn code(&self) -> u16 {
        self.0.1.code
    }

    pub fn message(&self) -> &str {
        &self.0.1.message
    }

    pub(super) fn is_passing(&self) -> bool {
        // Kubernetes 1.25 has a data race in its CEL rules, which parallel writes set off now and then.
        matches!(self.code(), 0 | 500 | 502) || (self.code() == 422 && self.message().contains("internal error"))
    }

    /// The object is gone, as opposed to its whole resource being unknown to this API server.
    pub fn is_object_gone(&self) -> bool {
        self.code() == 404 && self.0.1.details.as_ref().is_some_and(|details| !details.name.is_empty())
    }

    /// Validation or admission turned the content down, so the same write would fail again.
    pub fn is_rejection(&self) -> bool {
        matches!(self.code(), 400 | 413 | 422) || (self.code() == 403 && !self.is_unauthorized())
    }

    fn is_unauthorized(&self) -> bool {
        self.code() == 403 && self.message().contains(" cannot ")
    }

    /// The token with which a list whose snapshot has expired can go on from a newer one.
    pub(super) fn continuation(&self) -> Option<String> {
        self.0.1.metadata.as_ref()?.continue_.clone().filter(|token| !token.is_empty())
    }
}

impl From<ApiError> for Finding {
    fn from(error: ApiError) -> Self {
        let Call { verb, resource, namespace, name, subresource, .. } = &error.0.0;
        let path = subresource.map_or(resource.plural.clone(), |sub| format!("{}/{sub}", resource.plural));
        let target = [Some(path.as_str()), name.as_deref()].into_iter().flatten().collect::<Vec<_>>().join(" ");
        let message = format!("Could not {verb} {target}: {}", error.message());
        let (reason, remedy) = if error.is_unauthorized() {
            let (group, plural) = (&resource.group, &resource.plural);
            let role = namespace.as_ref().filter(|_| group.is_empty() && plural == "secrets");
            let role = role.map_or("ClusterRole".into(), |namespace| format!("Role in namespace {namespace}"));
            // Objects of a CRD need the same few verbs sooner or later, so one message settles them all.
            let custom =
                group.contains('.') && !group.ends_with(".k8s.io") && !group.starts_with(crate::model::api::OPERATOR);
            let rule = match custom {
                true => format!(
                    "resources: [\"{plural}\", \"{plural}/status\"], verbs: [\"get\", \"list\", \"watch\", \"patch\"]"
                ),
                false => format!("resources: [\"{path}\"], verbs: [\"{verb}\"]"),
            };
            let hint = if custom { " (chart value rbac.extraGroups; plan needs only list)" } else { "" };
            (Reason::Forbidden, format!("Add this rule to the {role}{hint}: {{apiGroups: [\"{group}\"], {rule}}}"))
        } else if error.code() == 401 {
            (Reason::Forbidden, "Log in to the cluster again".into())
        } else if error.code() == 409 {
            (Reason::ClusterChanged, "Nothing was overwritten; try again".into())
        } else if error.message().contains("conversion webhook") {
            (
                Reason::VersionNotListable,
                "Check that the controller's pods run and serve their conversion webhook".into(),
            )
        } else {
            (Reason::ClusterUnavailable, "Check the API server and the way to it, then try again".into())
        };
        Self::new(reason, message, remedy)
    }
}
