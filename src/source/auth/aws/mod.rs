//! The password of a private ECR registry, from `GetAuthorizationToken`.

mod endpoints;
mod identity;

use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use endpoints::Endpoints;
use identity::Identity;
use reqwest::header::HeaderName;

use super::environment::{Variables, endpoint};
use super::login::{Login, time_until};
use crate::source::Result;
use crate::source::http::{Http, Request, secret_header};

pub const REMEDY: &str = "Check that the IAM role trusts this ServiceAccount, and allows ecr:GetAuthorizationToken, \
    ecr:BatchGetImage, ecr:GetDownloadUrlForLayer and, for the tag list, ecr:ListImages";

pub struct Ecr {
    identity: Identity,
    endpoints: Endpoints,
}

impl Ecr {
    /// `None` unless the host is a private ECR registry and the Pod has an IAM role.
    pub fn new(host: &str, variables: impl Variables) -> Option<Self> {
        Some(Self { identity: Identity::new(&variables)?, endpoints: Endpoints::new(host, &variables)? })
    }

    pub fn identity_name(&self) -> String {
        self.identity.to_string()
    }

    pub async fn login(&self, http: &Http) -> Result<Login> {
        let credentials = self.identity.credentials(http, &self.endpoints.sts).await?;
        let url = endpoint("AWS_ENDPOINT_URL_ECR or AWS_ENDPOINT_URL", &self.endpoints.ecr)?;
        let request = Request::post(url, "application/x-amz-json-1.1", "{}".into()).header(
            HeaderName::from_static("x-amz-target"),
            "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken",
        );
        let signed = signed(&request, credentials, &self.endpoints.region);
        let signed = signed.ok_or_else(|| request.protocol_error("cannot be signed with the role's credentials"))?;

        let answer = http.send(&signed).await?.body.into_json();
        let grant = &answer["authorizationData"][0];
        match (grant["authorizationToken"].as_str(), time_until(&grant["expiresAt"])) {
            (Some(encoded), Some(lifetime)) => Ok(Login::Password { encoded: encoded.into(), lifetime }),
            _ => Err(request.protocol_error("gave no password")),
        }
    }
}

fn signed(request: &Request, credentials: Credentials, region: &str) -> Option<Request> {
    let identity = credentials.into();
    let parameters = SigningParams::builder()
        .identity(&identity)
        .region(region)
        .name("ecr")
        .time(SystemTime::now())
        .settings(SigningSettings::default())
        .build()
        .ok()?;
    let headers = request.headers.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    let body = SignableBody::Bytes(request.body.as_deref()?.as_bytes());
    let signable = SignableRequest::new(request.method.as_str(), request.url.as_str(), headers, body).ok()?;
    let (instructions, _signature) = sign(signable, &parameters.into()).ok()?.into_parts();

    let mut signed = request.clone();
    for (name, value) in instructions.headers() {
        signed.headers.insert(HeaderName::try_from(name).ok()?, secret_header(value)?);
    }
    Some(signed)
}
