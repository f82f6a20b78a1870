//! Where releases come from: an OCI registry, a folder or a web address.

mod archive;
mod credentials;
mod error;
mod folder;
mod http;
mod location;
mod oci;
mod web;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use credentials::Credentials;
pub use credentials::PullSecret;
pub use error::SourceError;
pub use location::Location;
use serde_json::Value;
use tokio::time::Instant;

use crate::model::crd::installed::{APPLIED, HELM_NAME, HELM_NAMESPACE};
use crate::model::crd::{self, Definition, Dialect, sha256, titled};
use crate::model::finding::{Finding, Reason, Result};
pub use crate::model::release::Release;
use crate::model::version::Version;
use crate::model::yaml;

/// The most that one release may be as a download, and the most that its CRD files may add up to.
const MAX_RELEASE_BYTES: usize = 16 << 20;

/// A file of a release, named so that a person can find it.
struct File {
    name: String,
    bytes: Vec<u8>,
}

/// Helm reads these files of a `crds/` folder. Hidden ones are an editor's, or macOS's.
fn is_manifest(path: &std::path::Path) -> bool {
    let hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    !hidden
        && path.extension().is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|e| ending.eq_ignore_ascii_case(e)))
}

fn invalid(name: &str, cause: impl AsRef<str>, remedy: &str) -> Finding {
    Finding::about(Reason::ReleaseInvalid, name, cause, remedy)
}

fn too_large(name: &str, limit: usize) -> Finding {
    let cause = format!("is past the limit of {} MiB", limit >> 20);
    invalid(name, cause, "No real release is that large; check what the source holds")
}

/// The flags that say how to reach a source.
#[derive(Clone, Debug, Default)]
pub struct SourceOptions {
    pub default: Option<String>,
    pub ca_file: Option<PathBuf>,
    pub registry_config: Option<PathBuf>,
}

/// Whether someone is waiting for an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    Needed,
    Ahead,
}

enum Backend {
    Folder(PathBuf),
    Oci(Box<oci::Repository>),
    Web(web::Template),
}

/// The CRDs in each file seen so far, by the file's digest. Most releases repeat the files of the one before.
type Parsed = Arc<Mutex<HashMap<String, Vec<Arc<Definition>>>>>;

/// A source, with the releases that have been read from it.
pub struct Catalog {
    pub location: Location,
    backend: Backend,
    dialect: Dialect,
    parsed: Parsed,
    releases: RefCell<HashMap<Version, Rc<Release>>>,
    listing: RefCell<Option<(Instant, Rc<BTreeSet<Version>>)>>,
}

impl Catalog {
    pub fn new(location: Location, options: &SourceOptions, pull_secret: Option<PullSecret>, dialect: Dialect) -> Self {
        let http = http::Http::new(options.ca_file.clone());
        let credentials = match (pull_secret, options.registry_config.clone()) {
            (Some(secret), _) => Credentials::Secret(secret),
            (_, Some(file)) => Credentials::File(file),
            _ => Credentials::Anonymous,
        };
        let backend = match &location {
            Location::Folder(path) => Backend::Folder(path.clone()),
            Location::Oci(url) => Backend::Oci(Box::new(oci::Repository::new(url, http, credentials))),
            Location::Web(template) => Backend::Web(web::Template::new(template, http, credentials)),
        };
        Self {
            location,
            backend,
            dialect,
            parsed: Parsed::default(),
            releases: RefCell::default(),
            listing: RefCell::default(),
        }
    }

    pub fn is_remote(&self) -> bool {
        !matches!(self.backend, Backend::Folder(_))
    }

    /// Whether a release could be pulled now.
    pub async fn check(&self, version: &Version) -> Result<(), SourceError> {
        self.fetch(version).await.map(drop).map_err(SourceError)
    }

    /// A release, fetched at most once.
    pub async fn release(&self, version: &Version, _: Priority) -> Result<Rc<Release>, SourceError> {
        let known = self.releases.borrow().get(version).cloned();
        match known {
            Some(release) => Ok(release),
            None => self.fetch(version).await.map_err(SourceError),
        }
    }

    /// A release that is about to be applied. A folder is read again, as it may have been half copied the last time.
    pub async fn current(&self, version: &Version) -> Result<Rc<Release>, SourceError> {
        if self.is_remote() {
            return self.release(version, Priority::Needed).await;
        }
        self.fetch(version)
            .await
            .or_else(|error| self.releases.borrow().get(version).cloned().ok_or(SourceError(error)))
    }

    /// The stable releases on offer, from a listing no older than `max_age`. Unless that is zero, an older one
    /// stands in while the source does not answer.
    /// A web address cannot be listed, so there they are the releases that follow `start`.
    pub async fn versions(
        &self,
        start: &Version,
        max_age: Duration,
        priority: Priority,
    ) -> Result<Rc<BTreeSet<Version>>, SourceError> {
        let known = self.listing.borrow().clone();
        let known = known.filter(|(_, versions)| !matches!(self.backend, Backend::Web(_)) || versions.contains(start));
        if let Some((_, versions)) = known.as_ref().filter(|(at, _)| self.is_remote() && at.elapsed() < max_age) {
            return Ok(versions.clone());
        }
        let listed = match &self.backend {
            Backend::Folder(path) => {
                let path = path.clone();
                blocking(move || folder::versions(&path)).await
            }
            Backend::Oci(repository) => repository.versions().await,
            Backend::Web(_) => {
                web::successors(start, async |version| Ok(self.release(version, priority).await.map(drop)?)).await
            }
        };
        let versions = match listed {
            Ok(versions) => Rc::new(versions.into_iter().filter(|version| version.pre.is_empty()).collect()),
            Err(error) => known.filter(|_| !max_age.is_zero()).ok_or(SourceError(error))?.1,
        };
        *self.listing.borrow_mut() = Some((Instant::now(), Rc::clone(&versions)));
        Ok(versions)
    }

    async fn fetch(&self, version: &Version) -> Result<Rc<Release>> {
        let files = match &self.backend {
            Backend::Folder(path) => {
                let (path, version) = (path.clone(), version.clone());
                blocking(move || folder::files(&path, &version)).await?
            }
            Backend::Oci(repository) => match repository.chart(version).await? {
                Some(chart) => Some(blocking(move || archive::crd_files(&chart.name, chart.bytes.as_slice())).await?),
                None => None,
            },
            Backend::Web(template) => template.file(version).await?.map(|file| vec![file]),
        };
        let files = files.ok_or_else(|| {
            let message = format!("The source {} has no release {version}", self.location);
            Finding::new(
                Reason::ReleaseNotFound,
                message,
                "Add that release to it, or set spec.source to one that has it",
            )
        })?;
        let (name, parsed, dialect) =
            (format!("Release {version} in {}", self.location), self.parsed.clone(), self.dialect);
        let crds = blocking(move || definitions(&name, &files, &parsed, dialect)).await?;
        let release = Rc::new(Release { version: version.clone(), crds });
        self.releases.borrow_mut().insert(version.clone(), release.clone());
        Ok(release)
    }
}

/// Runs file work and parsing off the thread that all syncs share.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let stopped =
        |error| Finding::new(Reason::SourceUnavailable, format!("Reading the source stopped: {error}"), "Try again");
    tokio::task::spawn_blocking(work).await.map_err(stopped)?
}

fn definitions(
    release: &str,
    files: &[File],
    parsed: &Parsed,
    dialect: Dialect,
) -> Result<BTreeMap<String, Arc<Definition>>> {
    let mut crds = BTreeMap::<String, Arc<Definition>>::new();
    for file in files {
        let digest = sha256(&file.bytes);
        // Held while parsing: releases that are read side by side share files, and one parse at a time bounds memory.
        let mut parsed = parsed.lock().unwrap_or_else(PoisonError::into_inner);
        if !parsed.contains_key(&digest) {
            parsed.insert(digest.clone(), parse(file, dialect)?);
        }
        for def in parsed.get(&digest).into_iter().flatten() {
            if crds.insert(def.name.clone(), def.clone()).is_some_and(|twin| twin.digest != def.digest) {
                let cause = format!("defines {} a second time, and differently", titled(&def.name));
                return Err(invalid(&file.name, cause, "Remove one of the two"));
            }
        }
    }
    if crds.is_empty() {
        let names: Vec<_> = files.iter().map(|file| file.name.as_str()).collect();
        let cause =
            if names.is_empty() { "has no crds/ folder".into() } else { format!("has no CRD in {}", names.join(", ")) };
        return Err(invalid(
            release,
            cause,
            "Use the controller's own chart; one that keeps its CRDs in templates/ will not do",
        ));
    }
    Ok(crds)
}

fn parse(file: &File, dialect: Dialect) -> Result<Vec<Arc<Definition>>> {
    let documents = yaml::documents(&file.bytes).map_err(|error| invalid(&file.name, error.cause, error.remedy))?;
    // Either sign will do, so that a CRD with a typing error in the other is refused instead of passed over.
    let is_crd = |document: &Value| {
        document["kind"] == crd::KIND
            || document["apiVersion"].as_str().is_some_and(|version| version.starts_with("apiextensions.k8s.io/"))
    };
    let crds = documents.into_iter().filter(is_crd);
    crds.map(|document| {
        let mut def = Definition::new(document, dialect)
            .map_err(|cause| invalid(&file.name, cause, "Correct or replace the file"))?;
        // A file that was exported from a cluster carries that cluster's bookkeeping.
        for key in [APPLIED, HELM_NAME, HELM_NAMESPACE, "kubectl.kubernetes.io/last-applied-configuration"] {
            def.annotations.remove(key);
        }
        Ok(Arc::new(def))
    })
    .collect()
}
