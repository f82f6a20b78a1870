//! HTTP for sources and logins: a deadline and a size limit on every answer, redirects, and retries.

mod body;
mod client;
mod failure;
mod request;
mod retry;

use std::path::PathBuf;

pub use body::{Body, read_streamed};
use client::Clients;
pub use failure::{ErrorResponse, Target};
pub use request::{Download, Request, secret_header};
use reqwest::header::{AUTHORIZATION, HeaderMap, LOCATION};
use reqwest::{Method, StatusCode};
pub use retry::patiently;
use url::{Host, Url};

use super::{Result, SourceError};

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
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url))
}

/// Whether a server may send us on to another address. Only one on this machine may name plain HTTP.
pub fn may_lead_to(from: &Url, to: &Url) -> bool {
    to.scheme() == "https" || (is_loopback(from) && is_safe(to))
}

/// A successful answer.
pub struct Response {
    pub headers: HeaderMap,
    pub body: Body,
}

/// `None` in place of a 404.
pub fn found(result: Result<Response>) -> Result<Option<Response>> {
    match result {
        Err(SourceError::Response(response)) if response.status == StatusCode::NOT_FOUND => Ok(None),
        other => other.map(Some),
    }
}

pub struct Http {
    clients: Clients,
}

impl Http {
    pub fn new(ca_file: Option<PathBuf>) -> Self {
        Self { clients: Clients::new(ca_file) }
    }

    /// Sends a request, and waits out a rate limit or a short outage.
    pub async fn send(&self, request: &Request) -> Result<Response> {
        patiently(|| self.send_once(request)).await
    }

    pub async fn send_once(&self, request: &Request) -> Result<Response> {
        let (mut url, mut headers) = (request.url.clone(), request.headers.clone());
        for _ in 0..=MAX_REDIRECTS {
            let target = Target::new(&request.url, &url);
            let mut outgoing = self.clients.get(&url)?.request(request.method.clone(), url.clone());
            if let Some(body) = &request.body {
                outgoing = outgoing.body(body.clone());
            }
            let sent = outgoing.headers(headers.clone()).send().await;
            let response = sent.map_err(|error| failure::unanswered(&target, error))?;

            if response.status().is_success() {
                let headers = response.headers().clone();
                return Ok(Response { headers, body: body::read(response, request.download, &target).await? });
            }
            let Some(next) = redirect_of(request, &response) else {
                return Err(SourceError::Response(Box::new(ErrorResponse::read(target, response).await)));
            };
            if !may_lead_to(&url, &next) {
                let cause = format!("redirects to plain HTTP at {}", next.host_str().unwrap_or_default());
                return Err(SourceError::Protocol { address: target.address, cause });
            }
            if next.origin() != url.origin() {
                headers.remove(AUTHORIZATION);
            }
            url = next;
        }
        Err(request.protocol_error("redirects too often"))
    }
}

fn redirect_of(request: &Request, response: &reqwest::Response) -> Option<Url> {
    // Every POST carries a credential, which is meant for that one address.
    if request.method == Method::POST || !response.status().is_redirection() {
        return None;
    }
    response.url().join(response.headers().get(LOCATION)?.to_str().ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_local_server_may_lead_to_plain_http() {
        for (from, to, allowed) in [
            ("https://a.example", "https://b.example", true),
            ("https://a.example", "http://a.example", false),
            ("https://a.example", "http://127.0.0.1:8080", false),
            ("https://localhost", "http://[::1]:8080", true),
            ("http://localhost", "http://b.example", false),
            ("http://localhost", "ftp://localhost", false),
        ] {
            assert_eq!(may_lead_to(&from.parse().unwrap(), &to.parse().unwrap()), allowed, "{from} to {to}");
        }
    }
}
