//! The two HTTP clients of a source, each built when it is first needed.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::{Certificate, Client, redirect};
use url::Url;

use crate::model::api::USER_AGENT;
use crate::model::finding::causes;
use crate::source::{Result, SourceError};

/// For connecting, and for each pause within an answer.
const MAX_SILENCE: Duration = Duration::from_secs(10);
const DEADLINE: Duration = Duration::from_secs(60);

pub struct Clients {
    ca_file: Option<PathBuf>,
    https: OnceCell<Client>,
    /// Plain HTTP only ever goes to this machine or its node, so it takes no proxy, which could read it.
    plain: OnceCell<Client>,
}

impl Clients {
    pub fn new(ca_file: Option<PathBuf>) -> Self {
        Self { ca_file, https: OnceCell::new(), plain: OnceCell::new() }
    }

    pub fn get(&self, url: &Url) -> Result<&Client> {
        let is_https = url.scheme() == "https";
        let cell = if is_https { &self.https } else { &self.plain };
        if let Some(client) = cell.get() {
            return Ok(client);
        }
        let builder = Client::builder()
            .user_agent(USER_AGENT)
            .redirect(redirect::Policy::none())
            .connect_timeout(MAX_SILENCE)
            .read_timeout(MAX_SILENCE)
            .timeout(DEADLINE);
        let builder = match &self.ca_file {
            _ if !is_https => builder.no_proxy().tls_certs_only([]),
            Some(path) => builder.tls_certs_merge(certificates(path)?),
            None => builder,
        };
        let client = builder.build().map_err(|error| SourceError::TlsSetup(causes(&error)))?;
        Ok(cell.get_or_init(|| client))
    }
}

fn certificates(path: &Path) -> Result<Vec<Certificate>> {
    let pem = std::fs::read(path).map_err(|error| SourceError::TlsSetup(format!("{}: {error}", path.display())))?;
    let certificates = Certificate::from_pem_bundle(&pem).unwrap_or_default();
    if certificates.is_empty() {
        return Err(SourceError::TlsSetup(format!("{} holds no certificate", path.display())));
    }
    Ok(certificates)
}
