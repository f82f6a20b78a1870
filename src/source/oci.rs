//! Helm charts in an OCI registry: the three read requests of the distribution API.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use reqwest::header::LINK;
use reqwest::{Method, StatusCode};
use url::Url;

use super::auth::{Authorizer, PullSecret};
use super::file::MAX_RELEASE_BYTES;
use super::http::{Download, Request, Response, found, is_loopback};
use super::location::canonical_repository;
use super::parser::Package;
use super::{Result, SourceError, SourceOptions};
use crate::model::crd::{items, sha256};
use crate::model::version::{self, Version};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const CHART_LAYERS: [&str; 2] = ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];
/// Each page counts against a rate limit, and this is the largest that ECR allows.
const FIRST_TAG_PAGE: &str = "n=1000";
const MAX_TAG_PAGES: usize = 500;

pub struct Repository {
    url: Url,
    authorizer: Authorizer,
    /// Of a registry on loopback, which need not speak TLS.
    scheme: OnceCell<&'static str>,
    /// Whether a version's tag starts with `v` or with nothing, as far as that has been seen.
    prefixes: RefCell<BTreeMap<Version, &'static str>>,
    /// The digest of each archive that has been pulled.
    archives: RefCell<BTreeMap<Version, String>>,
}

impl Repository {
    pub fn new(url: &Url, options: &SourceOptions, pull_secret: Option<PullSecret>) -> Self {
        let url = canonical_repository(url);
        let authorizer = Authorizer::registry(&url, options, pull_secret);
        Self { url, authorizer, scheme: OnceCell::new(), prefixes: RefCell::default(), archives: RefCell::default() }
    }

    /// It asks for the manifest with HEAD, which Docker Hub does not count as a pull. Archives often come from another
    /// host, which a firewall may block by itself, so it also begins to download a known one.
    pub async fn has(&self, version: &Version) -> Result<bool> {
        if self.manifest(Method::HEAD, version).await?.is_none() {
            return Ok(false);
        }
        let archive = self.archives.borrow().get(version).cloned();
        if let Some(digest) = archive {
            let request = self.request(Method::GET, &format!("blobs/{digest}")).await;
            // It may be gone because the tag was pushed again.
            found(self.authorizer.send(&request.download(Download::Nothing)).await)?;
        }
        Ok(true)
    }

    /// The chart archive of a release, verified against its digest.
    pub async fn chart(&self, version: &Version) -> Result<Option<Package>> {
        let Some((tag, manifest)) = self.manifest(Method::GET, version).await? else { return Ok(None) };
        let name = format!("oci://{}{}:{tag}", self.url.authority(), self.url.path());
        let digest = chart_digest(&name, manifest)?;
        let request = self.request(Method::GET, &format!("blobs/{digest}")).await;
        let blob = found(self.authorizer.send(&request.download(Download::UpTo(MAX_RELEASE_BYTES))).await)?;
        let blob = blob.ok_or_else(|| SourceError::invalid(&name, "has lost its archive", "Push the chart again"))?;
        verify(&name, &blob.body.bytes, &digest)?;
        self.archives.borrow_mut().insert(version.clone(), digest);
        Ok(Some(Package::Chart { name, body: blob.body }))
    }

    pub async fn versions(&self) -> Result<BTreeSet<Version>> {
        let mut request = self.request(Method::GET, "tags/list").await.accept("application/json");
        request.url.set_query(Some(FIRST_TAG_PAGE));
        let mut versions = BTreeSet::new();
        for _ in 0..MAX_TAG_PAGES {
            let Response { headers, body } = self.authorizer.send(&request).await?;
            let page = body.into_json();
            if !page.is_object() {
                return Err(request.protocol_error("is not a list of tags"));
            }
            for tag in items(&page["tags"]).iter().filter_map(|tag| tag.as_str()) {
                if let Some(version) = version::parse(tag) {
                    self.prefixes.borrow_mut().insert(version.clone(), if tag.starts_with('v') { "v" } else { "" });
                    versions.insert(version);
                }
            }
            match headers.get(LINK).and_then(|link| next_query(link.to_str().ok()?)) {
                Some(query) => request.url.set_query(Some(query)),
                None => return Ok(versions),
            }
        }
        Err(request.protocol_error(format!("has more than {MAX_TAG_PAGES} pages")))
    }

    /// The tag of a release, and its manifest.
    async fn manifest(&self, method: Method, version: &Version) -> Result<Option<(String, Response)>> {
        for prefix in self.likely_prefixes(version) {
            // A tag cannot hold "+", so Helm writes "_".
            let tag = format!("{prefix}{version}").replace('+', "_");
            let request = self.request(method.clone(), &format!("manifests/{tag}")).await.accept(MANIFEST);
            if let Some(response) = found(self.authorizer.send(&request).await)? {
                self.prefixes.borrow_mut().insert(version.clone(), prefix);
                return Ok(Some((tag, response)));
            }
        }
        Ok(None)
    }

    /// A wrong guess costs a pull, so the first is the spelling of the nearest known version.
    fn likely_prefixes(&self, version: &Version) -> [&'static str; 2] {
        let known = self.prefixes.borrow();
        match known.range(..=version).next_back().or(known.first_key_value()) {
            Some((_, &"v")) => ["v", ""],
            _ => ["", "v"],
        }
    }

    async fn request(&self, method: Method, path: &str) -> Request {
        Request::new(method, self.address(self.scheme().await, &format!("/v2{}/{path}", self.url.path())))
    }

    fn address(&self, scheme: &str, path: &str) -> Url {
        let mut url = self.url.clone();
        // Changing between http and https cannot fail.
        let _ = url.set_scheme(scheme);
        url.set_path(path);
        url
    }

    async fn scheme(&self) -> &'static str {
        if !is_loopback(&self.url) {
            return "https";
        }
        if let Some(scheme) = self.scheme.get() {
            return scheme;
        }
        for scheme in ["https", "http"] {
            let speaks_it = match self.authorizer.http.send_once(&Request::get(self.address(scheme, "/v2/"))).await {
                Ok(_) => true,
                // 400 is how a TLS server answers plain HTTP.
                Err(SourceError::Response(response)) => response.status != StatusCode::BAD_REQUEST,
                Err(SourceError::Connection { .. }) => false,
                Err(_) => break,
            };
            if speaks_it {
                return self.scheme.get_or_init(|| scheme);
            }
        }
        "https"
    }
}

/// The digest of the chart archive that a manifest names.
fn chart_digest(name: &str, manifest: Response) -> Result<String> {
    let stated = manifest.headers.get("docker-content-digest").and_then(|digest| digest.to_str().ok());
    if let Some(digest) = stated.filter(|digest| digest.starts_with("sha256:")) {
        verify(name, &manifest.body.bytes, digest)?;
    }
    let manifest = manifest.body.into_json();
    let is_sha256 = |digest: &&str| digest.strip_prefix("sha256:").is_some_and(|digits| hex::decode(digits).is_ok());
    let layer =
        items(&manifest["layers"]).iter().find(|layer| CHART_LAYERS.iter().any(|kind| layer["mediaType"] == *kind));
    match layer.and_then(|layer| layer["digest"].as_str()).filter(is_sha256) {
        Some(digest) => Ok(digest.into()),
        None => {
            Err(SourceError::invalid(name, "is not a Helm chart", "Point the source at the chart, not at the image"))
        }
    }
}

pub fn verify(name: &str, bytes: &[u8], digest: &str) -> Result<()> {
    if sha256(bytes) == digest {
        return Ok(());
    }
    let remedy = "Push the chart again, and check any cache in between";
    Err(SourceError::invalid(name, format!("does not match its digest {digest}"), remedy))
}

/// The query of a `Link: <…>; rel="next"` header. The rest is ignored, so that a link cannot lead to another host.
fn next_query(link: &str) -> Option<&str> {
    let (target, _) =
        link.split('<').filter_map(|part| part.split_once('>')).find(|(_, rest)| rest.contains("next"))?;
    Some(target.split_once('?')?.1)
}
