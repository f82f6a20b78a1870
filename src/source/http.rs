//! HTTP for sources, with a deadline and a size limit on every answer.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::time::Duration;

use reqwest::header::{ACCEPT, AUTHORIZATION, HeaderValue};
use reqwest::{Response, StatusCode, redirect};
use url::{Host, Url};

use super::location::without_query;
use super::too_large;
use crate::model::finding::{Finding, Reason, Result, causes};

/// For connecting, and for each pause within an answer.
const PATIENCE: Duration = Duration::from_secs(10);
const DEADLINE: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 10;

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Whether nobody on the way can read a password or alter a CRD.
pub fn is_safe(url: &Url) -> bool {
    url.scheme() == "https" || is_loopback(url)
}

pub struct Http {
    ca_file: Option<PathBuf>,
    client: OnceCell<reqwest::Client>,
}

impl Http {
    pub fn new(ca_file: Option<PathBuf>) -> Self {
        Self { ca_file, client: OnceCell::new() }
    }

    /// Redirects are followed, and the authorization is dropped when one leads to another host or port.
    pub async fn get(&self, url: &Url, accept: &str, authorization: Option<&HeaderValue>) -> Result<Response> {
        let mut request = self.client()?.get(url.clone()).header(ACCEPT, accept);
        if let Some(authorization) = authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        request.send().await.map_err(|error| unreachable(url, error))
    }

    fn client(&self) -> Result<&reqwest::Client> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let failed = |cause: String| {
            Finding::new(
                Reason::SourceUnavailable,
                format!("Could not set up TLS: {cause}"),
                "Give --ca-file a PEM file of CA certificates",
            )
        };
        let mut roots = Vec::new();
        if let Some(path) = &self.ca_file {
            let pem = std::fs::read(path).map_err(|error| failed(format!("{}: {error}", path.display())))?;
            roots = reqwest::Certificate::from_pem_bundle(&pem).unwrap_or_default();
            if roots.is_empty() {
                return Err(failed(format!("{} holds no certificate", path.display())));
            }
        }
        let redirects = redirect::Policy::custom(|attempt| match attempt.previous().len() {
            _ if !is_safe(attempt.url()) => attempt.error("a redirect leads to plain HTTP"),
            MAX_REDIRECTS.. => attempt.error("too many redirects"),
            _ => attempt.follow(),
        });
        let client = reqwest::Client::builder()
            .user_agent(crate::model::api::USER_AGENT)
            .tls_certs_merge(roots)
            .redirect(redirects)
            .referer(false)
            .connect_timeout(PATIENCE)
            .read_timeout(PATIENCE)
            .timeout(DEADLINE)
            .build()
            .map_err(|error| failed(causes(&error)))?;
        Ok(self.client.get_or_init(|| client))
    }
}

/// The body of a successful answer to a request for `url`, or `None` for a 404.
pub async fn body(url: &Url, mut response: Response, limit: usize) -> Result<Option<Vec<u8>>> {
    let address = without_query(url.as_str());
    let refused = |reason, remedy| Finding::new(reason, format!("{address} answered {}", response.status()), remedy);
    match response.status() {
        StatusCode::NOT_FOUND => return Ok(None),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            let remedy =
                "Check the address, and give a password for its host in spec.source.pullSecret or --registry-config";
            return Err(refused(Reason::SourceUnauthorized, remedy));
        }
        StatusCode::TOO_MANY_REQUESTS => {
            return Err(refused(
                Reason::SourceUnavailable,
                "Wait for the rate limit, log in with a pull secret, or use a mirror",
            ));
        }
        status if !status.is_success() => {
            return Err(refused(Reason::SourceUnavailable, "Check the source, and try again"));
        }
        _ => {}
    }
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| unreachable(url, error))? {
        if bytes.len() + chunk.len() > limit {
            return Err(too_large(address, limit));
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(Some(bytes))
}

/// The error's own address is left out: after a redirect it carries a signature.
fn unreachable(url: &Url, error: reqwest::Error) -> Finding {
    let message = format!("Could not fetch {}: {}", without_query(url.as_str()), causes(&error.without_url()));
    let remedy = "Check the address and HTTPS_PROXY, give --ca-file for a private CA, or use a folder as the source";
    Finding::new(Reason::SourceUnavailable, message, remedy)
}
