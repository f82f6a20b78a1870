//! How the hosted registries differ. None of this was seen on a live service; each variant names what it is taken from.

use serde_json::json;

use crate::Response;

pub const DOCKER_HUB_AUTH: &str = "auth.docker.io";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Profile {
    /// Anonymous tokens that state no lifetime, and 400 without a challenge for an expired one
    /// (aws/containers-roadmap#2835). One pull a second, by its service quotas. The tag list is slow and unsorted.
    EcrPublic,
    /// A password from `GetAuthorizationToken`, here through IRSA, and 403 without a challenge for an expired one.
    /// The role may pull and not list.
    PrivateEcr,
    /// The same through EKS Pod Identity. It lists only the tags that have been pulled.
    PullThroughCache,
    /// Tokens are JWTs that a refresh token buys, here through workload identity (Azure/acr, `docs/AAD-OAuth.md`).
    Acr,
    /// A token service on another host, and a password under Docker Hub's old name (oras-go), here in a helper.
    DockerHub,
}

impl Profile {
    pub const ALL: [Self; 5] = [Self::EcrPublic, Self::PrivateEcr, Self::PullThroughCache, Self::Acr, Self::DockerHub];

    pub fn host(self) -> &'static str {
        match self {
            Self::EcrPublic => "ecr-public.example",
            Self::PrivateEcr | Self::PullThroughCache => "123456789012.dkr.ecr.eu-west-1.amazonaws.com",
            Self::Acr => "mirror.azurecr.io",
            Self::DockerHub => "registry-1.docker.io",
        }
    }

    /// Where blobs are redirected to.
    pub fn storage_host(self) -> &'static str {
        match self {
            Self::EcrPublic => "layers.cdn.example",
            Self::PrivateEcr | Self::PullThroughCache => {
                "prod-eu-west-1-starport-layer-bucket.s3.eu-west-1.amazonaws.com"
            }
            Self::Acr => "layers.blob.core.windows.net",
            Self::DockerHub => "production.cloudflare.docker.com",
        }
    }

    pub(super) fn repository(self) -> &'static str {
        match self {
            Self::PullThroughCache => "ecr-public/karpenter/karpenter",
            _ => "karpenter/karpenter",
        }
    }

    /// As people write it.
    pub fn source(self) -> String {
        let host = if self == Self::DockerHub { "docker.io" } else { self.host() };
        format!("oci://{host}/{}", self.repository())
    }

    pub(super) fn scope(self) -> String {
        format!("repository:{}:pull", self.repository())
    }

    /// The answer to a request without authorization.
    pub(super) fn challenge(self) -> Response {
        let (host, scope) = (self.host(), self.scope());
        let challenge = match self {
            Self::EcrPublic => format!(r#"Bearer realm="https://{host}/token/",service="{host}",scope="aws""#),
            Self::PrivateEcr | Self::PullThroughCache => {
                format!(r#"Basic realm="https://{host}/",service="ecr.amazonaws.com""#)
            }
            Self::Acr => format!(r#"Bearer realm="https://{host}/oauth2/token",service="{host}",scope="{scope}""#),
            Self::DockerHub => {
                format!(
                    r#"Bearer realm="https://{DOCKER_HUB_AUTH}/token",service="registry.docker.io",scope="{scope}""#
                )
            }
        };
        registry_error(401, "UNAUTHORIZED").header("www-authenticate", &challenge)
    }

    /// The answer to a request whose authorization has expired.
    pub(super) fn expired(self) -> Response {
        match self {
            Self::EcrPublic => registry_error(400, "DENIED"),
            Self::PrivateEcr | Self::PullThroughCache => registry_error(403, "DENIED"),
            Self::Acr | Self::DockerHub => self.challenge(),
        }
    }

    pub(super) fn scheme(self) -> &'static str {
        match self {
            Self::PrivateEcr | Self::PullThroughCache => "Basic ",
            _ => "Bearer ",
        }
    }
}

pub fn registry_error(status: u16, code: &str) -> Response {
    Response::json(status, json!({"errors": [{"code": code, "message": "refused"}]}))
}
