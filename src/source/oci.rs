//! Helm charts in an OCI registry: the three read requests of the distribution API, and its token flow.
//!
//! These are made directly, so that each answer is under the size limit and deadline of [`super::http`].

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use reqwest::header::{HeaderValue, LINK, WWW_AUTHENTICATE};
use reqwest::{Response, StatusCode};
use serde_json::Value;
use url::Url;

use super::credentials::{Credentials, authorization};
use super::http::{Http, body, is_loopback, is_safe};
use super::{File, MAX_RELEASE_BYTES, invalid};
use crate::model::crd::{items, sha256};
use crate::model::finding::{Finding, Reason, Result};
use crate::model::version::{self, Version};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const CHART_LAYERS: [&str; 2] = ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];
const MAX_JSON_BYTES: usize = 4 << 20;
const MAX_TAG_PAGES: usize = 500;

pub struct Repository {
    url: Url,
    http: Http,
    credentials: Credentials,
    authorization: RefCell<Option<HeaderValue>>,
    /// Set once a loopback registry has turned out not to speak TLS.
    plain: Cell<bool>,
    /// Which spelling of a tag to try first: the one that worked last.
    leading_v: Cell<bool>,
}

impl Repository {
    pub fn new(url: &Url, http: Http, credentials: Credentials) -> Self {
        let (authorization, plain, leading_v) = Default::default();
        Self { url: url.clone(), http, credentials, authorization, plain, leading_v }
    }

    /// The chart archive of a release, verified against its digest.
    pub(super) async fn chart(&self, version: &Version) -> Result<Option<File>> {
        for leading_v in [self.leading_v.get(), !self.leading_v.get()] {
            // A tag cannot hold "+", so Helm writes "_".
            let tag = format!("{}{version}", if leading_v { "v" } else { "" }).replace('+', "_");
            let name = format!("oci://{}{}:{tag}", self.url.authority(), self.url.path());
            let (url, response) = self.get(&format!("manifests/{tag}"), MANIFEST).await?;
            let stated = response
                .headers()
                .get("docker-content-digest")
                .and_then(|digest| digest.to_str().ok())
                .map(str::to_owned);
            let Some(manifest) = body(&url, response, MAX_JSON_BYTES).await? else { continue };
            self.leading_v.set(leading_v);
            if let Some(digest) = stated.filter(|digest| digest.starts_with("sha256:")) {
                verify(&name, &manifest, &digest)?;
            }
            let digest = chart_layer(&manifest).ok_or_else(|| {
                invalid(&name, "is not a Helm chart", "Point the source at the chart, not at the image")
            })?;
            let (url, response) = self.get(&format!("blobs/{digest}"), "*/*").await?;
            let bytes = body(&url, response, MAX_RELEASE_BYTES).await?;
            let bytes = bytes.ok_or_else(|| invalid(&name, "has lost its archive", "Push the chart again"))?;
            verify(&name, &bytes, &digest)?;
            return Ok(Some(File { name, bytes }));
        }
        Ok(None)
    }

    pub async fn versions(&self) -> Result<BTreeSet<Version>> {
        let unusable = |cause: &str| {
            let message = format!("The tag list of {}{} {cause}", self.url.authority(), self.url.path());
            Finding::new(Reason::SourceUnavailable, message, "Check that the address is that of an OCI registry")
        };
        let (mut versions, mut page) = (BTreeSet::new(), "tags/list".to_owned());
        for _ in 0..MAX_TAG_PAGES {
            let (url, response) = self.get(&page, "application/json").await?;
            let next = response.headers().get(LINK).and_then(|link| next_query(link.to_str().ok()?));
            let Some(list) = body(&url, response, MAX_JSON_BYTES).await? else { return Ok(versions) };
            let list: Value = serde_json::from_slice(&list).map_err(|_| unusable("is not JSON"))?;
            versions.extend(items(&list["tags"]).iter().filter_map(|tag| version::parse(tag.as_str()?)));
            match next {
                Some(query) => page = format!("tags/list?{query}"),
                None => return Ok(versions),
            }
        }
        Err(unusable(&format!("has more than {MAX_TAG_PAGES} pages")))
    }

    /// A request below the repository, repeated once with a new authorization if the registry asks for one.
    async fn get(&self, path: &str, accept: &str) -> Result<(Url, Response)> {
        let (url, response) = self.send(path, accept).await?;
        // A challenge from where a redirect led is not the registry's, and gets no password.
        if response.status() != StatusCode::UNAUTHORIZED || response.url().origin() != url.origin() {
            return Ok((url, response));
        }
        let granted = self.answer(&response).await?;
        *self.authorization.borrow_mut() = granted;
        self.send(path, accept).await
    }

    async fn send(&self, path: &str, accept: &str) -> Result<(Url, Response)> {
        let authorization = self.authorization.borrow().clone();
        let attempt = async |scheme: &str, authorization: Option<&HeaderValue>| -> Result<(Url, Response)> {
            let address = format!("{scheme}://{}/v2{}/{path}", self.url.authority(), self.url.path());
            let url = Url::parse(&address).map_err(|error| invalid(&address, error.to_string(), "Check the source"))?;
            let response = self.http.get(&url, accept, authorization).await?;
            Ok((url, response))
        };
        let first = attempt(if self.plain.get() { "http" } else { "https" }, authorization.as_ref()).await;
        if first.is_ok() || self.plain.get() || !is_loopback(&self.url) {
            return first;
        }
        match attempt("http", None).await {
            // 400 is how a TLS server answers plain HTTP, and then the first error is the true one.
            Ok(answer) if answer.1.status() != StatusCode::BAD_REQUEST => {
                self.plain.set(true);
                Ok(answer)
            }
            _ => first,
        }
    }

    /// The authorization that a challenge asks for: the password itself, or a token got with or without one.
    async fn answer(&self, challenged: &Response) -> Result<Option<HeaderValue>> {
        let basic = self.credentials.basic(&self.url).await?;
        let headers = challenged.headers().get_all(WWW_AUTHENTICATE).iter().filter_map(|header| header.to_str().ok());
        let mut challenges = headers.filter_map(|header| http_auth::parse_challenges(header).ok()).flatten();
        let Some(bearer) = challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer")) else {
            return Ok(basic);
        };
        let parameter = |name: &str| {
            bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, v)| v.to_unescaped())
        };
        let unusable = |cause: &str| {
            let message = format!("The token service of {} {cause}", self.url.authority());
            Finding::new(Reason::SourceUnauthorized, message, "Check the registry's authentication settings")
        };
        let realm = parameter("realm").and_then(|realm| Url::parse(&realm).ok()).filter(is_safe);
        let mut realm = realm.ok_or_else(|| unusable("has no https address"))?;
        let scope = parameter("scope")
            .unwrap_or_else(|| format!("repository:{}:pull", self.url.path().trim_start_matches('/')));
        realm
            .query_pairs_mut()
            .extend_pairs(parameter("service").map(|service| ("service", service)))
            .append_pair("scope", &scope);
        let response = self.http.get(&realm, "application/json", basic.as_ref()).await?;
        let grant = body(&realm, response, MAX_JSON_BYTES).await?.unwrap_or_default();
        let grant: Value = serde_json::from_slice(&grant).unwrap_or_default();
        let token =
            grant["token"].as_str().or(grant["access_token"].as_str()).and_then(|token| authorization("Bearer", token));
        token.map(Some).ok_or_else(|| unusable("gave no token"))
    }
}

fn chart_layer(manifest: &[u8]) -> Option<String> {
    let manifest: Value = serde_json::from_slice(manifest).ok()?;
    let layer =
        items(&manifest["layers"]).iter().find(|layer| CHART_LAYERS.iter().any(|kind| layer["mediaType"] == *kind))?;
    let digest = layer["digest"].as_str()?;
    hex::decode(digest.strip_prefix("sha256:")?).is_ok().then(|| digest.to_owned())
}

fn verify(name: &str, bytes: &[u8], digest: &str) -> Result<()> {
    if sha256(bytes) == digest {
        return Ok(());
    }
    Err(invalid(
        name,
        format!("does not match its digest {digest}"),
        "Push the chart again, and check any cache in between",
    ))
}

/// The query of a `Link: <…>; rel="next"` header. The rest is ignored, so that a link cannot lead to another host.
fn next_query(link: &str) -> Option<String> {
    let (target, _) =
        link.split('<').filter_map(|part| part.split_once('>')).find(|(_, rest)| rest.contains("next"))?;
    Some(target.split_once('?')?.1.to_owned())
}
