//! The credentials of the Pod's IAM role. The node's own, from the instance metadata service, are never asked for.

use std::fmt;

use aws_credential_types::Credentials;
use serde::Deserialize;
use url::Url;

use crate::model::api::OPERATOR;
use crate::source::auth::environment::{Variables, endpoint, read_token};
use crate::source::http::{Http, Request, is_loopback, secret_header};
use crate::source::{Result, SourceError};

const AGENT_VARIABLE: &str = "AWS_CONTAINER_CREDENTIALS_FULL_URI";
/// Where the EKS Pod Identity Agent listens on each node.
const AGENT_HOSTS: [&str; 2] = ["169.254.170.23", "[fd00:ec2::23]"];

pub enum Identity {
    /// IAM roles for service accounts.
    Irsa {
        role: String,
        session: String,
        token_file: String,
    },
    PodIdentity {
        agent: String,
        token_file: String,
    },
}

/// As STS and the agent both give them.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Keys {
    access_key_id: String,
    secret_access_key: String,
    #[serde(alias = "Token")]
    session_token: String,
}

#[derive(Deserialize)]
struct StsResponse {
    #[serde(rename = "AssumeRoleWithWebIdentityResult")]
    result: StsResult,
}

#[derive(Deserialize)]
struct StsResult {
    #[serde(rename = "Credentials")]
    keys: Keys,
}

impl Identity {
    /// IRSA goes first, as in AWS's SDKs.
    pub fn new(variables: &impl Variables) -> Option<Self> {
        if let (Some(role), Some(token_file)) = (variables("AWS_ROLE_ARN"), variables("AWS_WEB_IDENTITY_TOKEN_FILE")) {
            let session = variables("AWS_ROLE_SESSION_NAME").unwrap_or(OPERATOR.into());
            return Some(Self::Irsa { role, session, token_file });
        }
        let token_file = variables("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")?;
        Some(Self::PodIdentity { agent: variables(AGENT_VARIABLE)?, token_file })
    }

    pub async fn credentials(&self, http: &Http, sts: &str) -> Result<Credentials> {
        let keys = match self {
            Self::Irsa { role, session, token_file } => {
                assume_role(http, sts, role, session, &read_token(token_file)?).await?
            }
            Self::PodIdentity { agent, token_file } => ask_agent(http, agent, &read_token(token_file)?).await?,
        };
        Ok(Credentials::new(keys.access_key_id, keys.secret_access_key, Some(keys.session_token), None, OPERATOR))
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Irsa { role, .. } => write!(f, "the IAM role {role}"),
            Self::PodIdentity { .. } => f.write_str("EKS Pod Identity"),
        }
    }
}

async fn assume_role(http: &Http, sts: &str, role: &str, session: &str, token: &str) -> Result<Keys> {
    let fields = [
        ("Action", "AssumeRoleWithWebIdentity"),
        ("Version", "2011-06-15"),
        ("RoleArn", role),
        ("RoleSessionName", session),
        ("WebIdentityToken", token),
    ];
    let request = Request::post_form(endpoint("AWS_ENDPOINT_URL_STS or AWS_ENDPOINT_URL", sts)?, &fields);
    let body = http.send(&request).await?.body;
    match quick_xml::de::from_reader::<_, StsResponse>(body.bytes.as_slice()) {
        Ok(response) => Ok(response.result.keys),
        Err(_) => Err(request.protocol_error("gave no credentials")),
    }
}

async fn ask_agent(http: &Http, agent: &str, token: &str) -> Result<Keys> {
    let request = Request::get(agent_address(agent)?);
    let token = secret_header(token).ok_or_else(|| request.protocol_error("cannot be sent the Pod's token"))?;
    let answer = http.send(&request.authorized(&token)).await?.body.into_json();
    Keys::deserialize(answer).map_err(|_| request.protocol_error("gave no credentials"))
}

fn agent_address(address: &str) -> Result<Url> {
    let is_agent = |url: &Url| is_loopback(url) || url.host_str().is_some_and(|host| AGENT_HOSTS.contains(&host));
    Url::parse(address).ok().filter(is_agent).ok_or_else(|| SourceError::Credentials {
        name: AGENT_VARIABLE.into(),
        cause: "names neither the EKS Pod Identity Agent nor loopback".into(),
        remedy: "Remove that variable, and let EKS set it",
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::auth::environment::fixed;

    #[test]
    fn without_a_role_for_the_pod_there_is_no_identity() {
        assert!(Identity::new(&fixed(&[("AWS_REGION", "eu-west-1")])).is_none());
    }

    #[test]
    fn the_pods_token_goes_to_the_agent_alone() {
        for host in AGENT_HOSTS {
            assert!(agent_address(&format!("http://{host}/v1/credentials")).is_ok(), "{host}");
        }
        for address in ["http://192.0.2.1/v1/credentials", "https://agent.example/", "agent"] {
            assert!(agent_address(address).is_err(), "{address}");
        }
    }
}
