//! Failed requests, and what a person can do about each kind.

use std::time::Duration;

use kube::core::Status;

use super::Call;
use crate::model::api::OPERATOR;
use crate::model::finding::{Finding, Reason};
use crate::model::resource::ReadFailure;
use crate::model::rights::Right;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// No answer came, or none that can be read.
    Unanswered,
    Unauthenticated,
    /// RBAC denies it.
    Forbidden,
    /// Validation or admission turned the content down, so the same write would fail again.
    Rejected,
    /// The object does not exist.
    NotFound,
    /// This API server does not know the whole resource.
    NotServed,
    Conflict,
    /// A list's snapshot has been compacted away. It can go on from the token, if there is one.
    Expired {
        token: Option<String>,
    },
    /// The server asks for patience.
    Throttled {
        retry_after: Duration,
    },
    Conversion,
    /// An object is stored in this API version, which its CRD does not have.
    Stranded {
        version: String,
    },
    /// A page is larger than its call allows.
    PageTooLarge,
    ServerError,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("Could not {}: {message}", describe(call))]
pub struct ApiError {
    pub failure: Failure,
    /// In the server's words, if it answered.
    pub message: String,
    call: Box<Call>,
}

impl ApiError {
    pub(super) fn new(call: &Call, failure: Failure, message: String) -> Self {
        let mut call = Box::new(call.clone());
        call.body = None;
        Self { failure, message, call }
    }

    pub(super) fn of_status(call: &Call, status: Status, retry_after: Option<Duration>) -> Self {
        Self::new(call, classify(&status, retry_after), status.message)
    }

    /// Whether the same request may succeed in a moment.
    pub(super) fn is_transient(&self) -> bool {
        matches!(self.failure, Failure::Unanswered | Failure::Throttled { .. } | Failure::ServerError)
    }

    /// Whether a conversion webhook answered and turned the object down, as opposed to being out of reach.
    pub fn is_refused_conversion(&self) -> bool {
        // The server gives no cause, only the words of Go's HTTP client.
        let out_of_reach = [
            "failed: Post \"",
            "failed: the server is currently unable to handle the request",
            "failed: the server was unable to return a response",
            "failed: the server has received too many requests",
        ];
        self.failure == Failure::Conversion && !out_of_reach.iter().any(|words| self.message.contains(words))
    }

    /// Whether what the request names is absent, be it the object or its whole resource.
    pub fn is_absent(&self) -> bool {
        matches!(self.failure, Failure::NotFound | Failure::NotServed)
    }
}

fn classify(status: &Status, retry_after: Option<Duration>) -> Failure {
    // A webhook chooses its own code, reason and words, which may look like any other failure.
    if status.message.starts_with("admission webhook ") {
        return Failure::Rejected;
    }
    // For these three the server gives no reason and no cause, only words.
    if status.code >= 429 {
        if let Some((_, rest)) = status.message.split_once("convert CR from an invalid group/version: ") {
            let after_group = rest.split_once('/').map_or(rest, |(_, version)| version);
            return Failure::Stranded {
                version: after_group.chars().take_while(char::is_ascii_alphanumeric).collect(),
            };
        }
        if status.message.contains("conversion webhook for ") {
            return Failure::Conversion;
        }
    }
    // Kubernetes 1.25 has a data race in its CEL rules, which parallel writes set off now and then.
    if status.code == 422 && status.message.contains("internal error") {
        return Failure::ServerError;
    }
    let names_object = status.details.as_ref().is_some_and(|details| !details.name.is_empty());
    match (status.code, retry_after) {
        (401, _) => Failure::Unauthenticated,
        (403, _) => Failure::Forbidden,
        (404, _) if names_object => Failure::NotFound,
        (404, _) => Failure::NotServed,
        (409, _) => Failure::Conflict,
        (410, _) => Failure::Expired { token: status.metadata.as_ref().and_then(|list| list.continue_.clone()) },
        (429 | 500.., Some(retry_after)) => Failure::Throttled { retry_after },
        (429 | 500.., None) => Failure::ServerError,
        _ => Failure::Rejected,
    }
}

/// The resource as RBAC names it.
fn resource_path(call: &Call) -> String {
    let plural = &call.resource.plural;
    call.subresource.map_or(plural.clone(), |subresource| format!("{plural}/{subresource}"))
}

fn describe(call: &Call) -> String {
    let words = [call.verb.as_str(), &resource_path(call), call.name.as_deref().unwrap_or_default()].join(" ");
    words.trim_end().to_owned()
}

fn right_for(call: &Call) -> Right {
    let right = Right::new(call.verb.as_str(), &call.resource.group, &call.resource.plural);
    Right { namespace: call.namespace.clone(), ..right }
}

fn missing_rule(call: &Call) -> String {
    let (group, plural) = (&call.resource.group, &call.resource.plural);
    let role = match &call.namespace {
        Some(namespace) if group.is_empty() && plural == "secrets" => format!("Role in namespace {namespace}"),
        _ => "ClusterRole".into(),
    };
    // Objects of a CRD need the same few verbs sooner or later, so one message settles them all.
    if group.contains('.') && !group.ends_with(".k8s.io") && !group.starts_with(OPERATOR) {
        return format!(
            "Add this rule to the {role} (chart value rbac.extraGroups; plan needs only list): {{apiGroups: [\"{group}\"], \
             resources: [\"{plural}\", \"{plural}/status\"], verbs: [\"get\", \"list\", \"watch\", \"patch\"]}}"
        );
    }
    let (path, verb) = (resource_path(call), call.verb.as_str());
    format!("Add this rule to the {role}: {{apiGroups: [\"{group}\"], resources: [\"{path}\"], verbs: [\"{verb}\"]}}")
}

impl From<ApiError> for Finding {
    fn from(error: ApiError) -> Self {
        let (reason, remedy) = match error.failure {
            Failure::Forbidden => (Reason::Forbidden, missing_rule(&error.call)),
            Failure::Unauthenticated => (Reason::Forbidden, "Log in to the cluster again".into()),
            Failure::Conflict | Failure::Expired { .. } => {
                (Reason::ClusterChanged, "Nothing was overwritten; try again".into())
            }
            _ => (Reason::ClusterUnavailable, "Check the API server and the way to it, then try again".into()),
        };
        let denied = (error.failure == Failure::Forbidden).then(|| Box::new(right_for(&error.call)));
        Self { denied, ..Self::new(reason, error.to_string(), remedy) }
    }
}

impl From<ApiError> for ReadFailure {
    fn from(error: ApiError) -> Self {
        match error.failure {
            Failure::Stranded { version } => Self::Stranded { version },
            Failure::Conversion => Self::Conversion { cause: error.message },
            Failure::NotServed => Self::NotServed { cause: error.message },
            _ => Self::Other(error.into()),
        }
    }
}
