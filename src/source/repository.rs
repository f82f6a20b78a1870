//! One chart in a classic chart repository: `index.yaml`, and the archives that it links to.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use reqwest::StatusCode;
use reqwest::header::{ACCEPT_ENCODING, ETAG, HeaderMap, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED};
use url::Url;

use super::auth::{Authorizer, PullSecret};
use super::file::MAX_RELEASE_BYTES;
use super::http::{Download, Request, found, may_lead_to, read_streamed};
use super::index::{self, Entries, Entry, MAX_INDEX_BYTES};
use super::location::without_query;
use super::parser::Package;
use super::{Location, Result, SourceError, SourceOptions, oci};
use crate::model::version::Version;

pub struct ChartRepository {
    url: Url,
    chart: String,
    /// It looks a login up by host, so a link to another host never gets this one's.
    authorizer: Authorizer,
    /// For a link into an OCI registry.
    login: (SourceOptions, Option<PullSecret>),
    index: RefCell<Option<Rc<Index>>>,
}

struct Index {
    entries: Entries,
    /// The headers that ask for the index only if it has changed since.
    conditions: HeaderMap,
}

impl Index {
    /// A label may carry a build, such as Flux's `+1`, that the repository's version does not.
    fn entry(&self, version: &Version) -> Option<&Entry> {
        self.entries
            .get(version)
            .or_else(|| self.entries.get(&Version { build: Default::default(), ..version.clone() }))
    }
}

impl ChartRepository {
    pub fn new(url: &Url, chart: &str, options: &SourceOptions, pull_secret: Option<PullSecret>) -> Self {
        Self {
            url: url.clone(),
            chart: chart.into(),
            authorizer: Authorizer::web(options, pull_secret.clone()),
            login: (options.clone(), pull_secret),
            index: RefCell::default(),
        }
    }

    pub async fn versions(&self) -> Result<BTreeSet<Version>> {
        Ok(self.fresh_index().await?.entries.keys().cloned().collect())
    }

    /// Those of the index as it was last read.
    pub fn known_versions(&self) -> Option<BTreeSet<Version>> {
        Some(self.index.borrow().as_ref()?.entries.keys().cloned().collect())
    }

    /// It begins to download the archive, and hangs up. So it does with an index that cannot say whether it has changed.
    pub async fn has(&self, version: &Version) -> Result<bool> {
        if self.index.borrow().as_ref().is_some_and(|index| index.conditions.is_empty()) {
            self.authorizer.send(&Request::get(self.resolve("index.yaml")?).download(Download::Nothing)).await?;
        } else {
            self.fresh_index().await?;
        }
        let Some(entry) = self.entry(version).await? else { return Ok(false) };
        let url = self.resolve(&entry.link)?;
        if url.scheme() == "oci" {
            return self.registry(&url)?.has(version).await;
        }
        Ok(found(self.authorizer.send(&Request::get(url).download(Download::Nothing)).await)?.is_some())
    }

    pub async fn chart(&self, version: &Version) -> Result<Option<Package>> {
        let Some(entry) = self.entry(version).await? else { return Ok(None) };
        let package = self.download(version, &entry).await;
        // The chart may have moved or been published again, so the next try reads the index anew.
        if package.as_ref().is_err_and(|error| !error.is_transient()) {
            self.index.take();
        }
        package
    }

    async fn download(&self, version: &Version, entry: &Entry) -> Result<Option<Package>> {
        let url = self.resolve(&entry.link)?;
        if url.scheme() == "oci" {
            return self.registry(&url)?.chart(version).await;
        }
        let name = without_query(url.as_str()).to_owned();
        let body = self.authorizer.send(&Request::get(url).download(Download::UpTo(MAX_RELEASE_BYTES))).await?.body;
        if let Some(digest) = &entry.digest {
            oci::verify(
                &name,
                &body.bytes,
                &format!("sha256:{}", digest.trim_start_matches("sha256:").to_lowercase()),
            )?;
        }
        Ok(Some(Package::Chart { name, body }))
    }

    async fn entry(&self, version: &Version) -> Result<Option<Entry>> {
        if let Some(entry) = self.index.borrow().as_ref().and_then(|index| index.entry(version)) {
            return Ok(Some(entry.clone()));
        }
        Ok(self.fresh_index().await?.entry(version).cloned())
    }

    async fn fresh_index(&self) -> Result<Rc<Index>> {
        let known = self.index.borrow().clone();
        let mut request = Request::get(self.resolve("index.yaml")?).download(Download::Stream(MAX_INDEX_BYTES));
        request.headers.extend(known.iter().flat_map(|known| known.conditions.clone()));
        let name = without_query(request.url.as_str()).to_owned();
        let index = match (self.authorizer.send(&request.header(ACCEPT_ENCODING, "gzip")).await, known) {
            (Err(SourceError::Response(response)), Some(known)) if response.status == StatusCode::NOT_MODIFIED => known,
            (answer, _) => {
                let remedy = "Set spec.source.url to the address that `helm repo add` takes";
                let response = found(answer)?.ok_or_else(|| SourceError::invalid(&name, "does not exist", remedy))?;
                let condition = |(own, theirs)| Some((own, response.headers.get(theirs)?.clone()));
                let conditions = [(IF_NONE_MATCH, ETAG), (IF_MODIFIED_SINCE, LAST_MODIFIED)];
                let conditions = conditions.into_iter().filter_map(condition).collect();
                let (name, chart) = (name.clone(), self.chart.clone());
                let entries = read_streamed(response, move |text| index::read(&name, text, &chart)).await?;
                Rc::new(Index { entries, conditions })
            }
        };
        self.index.replace(Some(index.clone()));
        if index.entries.is_empty() {
            return Err(SourceError::NoSuchChart { index: name, chart: self.chart.clone() });
        }
        Ok(index)
    }

    /// The repository's query may be a token, so it goes only to the repository's own host.
    fn resolve(&self, link: &str) -> Result<Url> {
        let wrong = |cause: &str| SourceError::Protocol {
            address: without_query(self.url.as_str()).into(),
            cause: cause.into(),
        };
        let mut url = self.url.join(link).map_err(|_| wrong("links the chart to what is no address"))?;
        if url.scheme() != "oci" && !may_lead_to(&self.url, &url) {
            return Err(wrong("links the chart to plain HTTP, where it could be altered on the way"));
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err(wrong("links the chart to an address with a password in it"));
        }
        if url.origin() == self.url.origin() && url.query().is_none() {
            url.set_query(self.url.query());
        }
        Ok(url)
    }

    fn registry(&self, link: &Url) -> Result<oci::Repository> {
        let repository = link.path().split([':', '@']).next().unwrap_or_default();
        match Location::parse(&format!("oci://{}{repository}", link.authority()), None) {
            Ok(Location::Oci(url)) => Ok(oci::Repository::new(&url, &self.login.0, self.login.1.clone())),
            _ => Err(SourceError::invalid(without_query(link.as_str()), "is no chart's address", "Correct the index")),
        }
    }
}
