//! Why a source gave no answer, and what a person can do about each cause.

use std::path::PathBuf;

use reqwest::StatusCode;

use super::http::{ErrorResponse, Target};
use crate::model::finding::{Class, Finding, Reason};
use crate::model::version::Version;

pub(super) const GIVE_A_LOGIN: &str = "Check the address, and give a login for its host: spec.source.pullSecret, \
    --registry-config, `helm registry login`, or a workload identity for ECR or ACR";

#[derive(Clone, Debug, thiserror::Error)]
pub enum SourceError {
    #[error("The source {location} has no release {version}")]
    NotFound { location: String, version: Version },
    #[error("The index {index} has no chart {chart}")]
    NoSuchChart { index: String, chart: String },
    #[error("{name} {cause}")]
    Invalid { name: String, cause: String, remedy: &'static str },
    #[error("{name} is past the limit of {} MiB", limit >> 20)]
    TooLarge { name: String, limit: usize },
    #[error("Could not read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: String },
    #[error("Reading the source stopped: {0}")]
    Interrupted(String),

    #[error("Could not set up TLS: {0}")]
    TlsSetup(String),
    #[error("Could not fetch {target}: {cause}")]
    Connection { target: Target, cause: String },
    #[error("Could not fetch {target}: {cause}")]
    Certificate { target: Target, cause: String },
    #[error("Could not fetch {target}: the request timed out")]
    TimedOut { target: Target },
    #[error("{0}")]
    Response(Box<ErrorResponse>),
    /// The server answered, but not as its protocol says.
    #[error("{address} {cause}")]
    Protocol { address: String, cause: String },
    #[error("The releases of {location} were not listed in time")]
    SlowListing { location: String },

    /// A Secret, file or variable that should give a login does not.
    #[error("{name} {cause}")]
    Credentials { name: String, cause: String, remedy: &'static str },
    #[error("The credential helper {program} {cause}")]
    Helper { program: String, cause: String },
    /// A request to get or to use a login failed.
    #[error("{login} failed: {cause}")]
    Login { login: String, cause: Box<SourceError>, remedy: &'static str },
    /// The API server did not hand over the pull secret, or Helm's record.
    #[error("{}", .0.message)]
    Cluster(Finding),
}

impl SourceError {
    pub(super) fn invalid(name: &str, cause: impl Into<String>, remedy: &'static str) -> Self {
        Self::Invalid { name: name.into(), cause: cause.into(), remedy }
    }

    pub(super) fn too_large(name: impl Into<String>, limit: usize) -> Self {
        Self::TooLarge { name: name.into(), limit }
    }

    /// Whether another try may succeed without anyone's help.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Unreadable { .. }
            | Self::Interrupted(_)
            | Self::Connection { .. }
            | Self::TimedOut { .. }
            | Self::SlowListing { .. } => true,
            Self::Response(response) => response.is_transient(),
            Self::Login { cause, .. } => cause.is_transient(),
            Self::Cluster(finding) => finding.reason.class() == Class::Transient,
            _ => false,
        }
    }

    pub(super) fn response(&self) -> Option<&ErrorResponse> {
        match self {
            Self::Response(response) => Some(response),
            _ => None,
        }
    }

    pub(super) fn reason(&self) -> Reason {
        match self {
            Self::NotFound { .. } | Self::NoSuchChart { .. } => Reason::ReleaseNotFound,
            Self::Invalid { .. } | Self::TooLarge { .. } => Reason::ReleaseInvalid,
            Self::Credentials { .. } | Self::Helper { .. } => Reason::SourceUnauthorized,
            Self::Response(response) if response.is_unauthorized() => Reason::SourceUnauthorized,
            Self::Login { cause, .. } if cause.is_rejection() => Reason::SourceUnauthorized,
            Self::Login { cause, .. } => cause.reason(),
            Self::Cluster(finding) => finding.reason,
            _ => Reason::SourceUnavailable,
        }
    }

    /// The server was reached, and will answer the same the next time.
    fn is_rejection(&self) -> bool {
        matches!(self, Self::Response(_) | Self::Protocol { .. }) && !self.is_transient()
    }

    fn remedy(&self) -> String {
        match self {
            Self::NotFound { .. } => "Add that release to it, or set spec.source to one that has it".into(),
            Self::NoSuchChart { .. } => "Set spec.source.chart to a name that `helm search repo` shows for it".into(),
            Self::Invalid { remedy, .. } | Self::Credentials { remedy, .. } => (*remedy).into(),
            Self::TooLarge { .. } => "No real release is that large; check what the source holds".into(),
            Self::Unreadable { .. } => {
                "Check that the source's folder exists and is readable; a registry's address starts with oci://".into()
            }
            Self::Interrupted(_) | Self::SlowListing { .. } => "Try again".into(),
            Self::TlsSetup(_) => "Give --ca-file a PEM file of CA certificates".into(),
            Self::Connection { target, .. } | Self::TimedOut { target } => format!(
                "Check that {} is up and that HTTPS_PROXY and the egress rules let it through, or use a folder as the source",
                target.host
            ),
            Self::Certificate { target, .. } => format!("Give --ca-file the CA of {}", target.host),
            Self::Response(response) => remedy_for(response),
            Self::Protocol { .. } => "Check the source's address, and any proxy on the way to it".into(),
            Self::Helper { .. } => {
                "Install or unlock that helper, or give --registry-config a file with the login".into()
            }
            Self::Login { cause, remedy, .. } if cause.is_rejection() => (*remedy).into(),
            Self::Login { cause, .. } => cause.remedy(),
            Self::Cluster(finding) => finding.remedy.clone(),
        }
    }
}

fn remedy_for(response: &ErrorResponse) -> String {
    if response.is_throttled() {
        "Wait for the rate limit, log in with a pull secret, or use a mirror".into()
    } else if response.status == StatusCode::FORBIDDEN && response.target.redirected {
        format!("Allow {} in the proxy, firewall or endpoint policy on the way", response.target.host)
    } else if response.is_unauthorized() {
        GIVE_A_LOGIN.into()
    } else {
        "Check the source, and try again".into()
    }
}

impl From<SourceError> for Finding {
    fn from(error: SourceError) -> Self {
        let (reason, remedy) = (error.reason(), error.remedy());
        match error {
            SourceError::Cluster(finding) => finding,
            SourceError::Invalid { name, cause, .. } | SourceError::Credentials { name, cause, .. } => {
                Self::about(reason, &name, cause, remedy)
            }
            _ => Self::new(reason, error.to_string(), remedy),
        }
    }
}
