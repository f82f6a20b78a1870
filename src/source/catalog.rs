//! A source, with the releases that have been read from it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::auth::{Authorizer, PullSecret};
use super::cache::Cache;
use super::folder::Folder;
use super::helm::History;
use super::parser::{self, Package, blocking};
use super::queue::{Priority, Queue};
use super::repository::ChartRepository;
use super::{Location, Result, SourceError, SourceOptions, oci, web};
use crate::model::helm;
use crate::model::release::Release;
use crate::model::version::Version;

/// Whoever is waiting for a listing can do without it.
const NEEDED_LISTING_DEADLINE: Duration = Duration::from_secs(2);

type Versions = Rc<BTreeSet<Version>>;

enum Backend {
    Folder(Folder),
    Helm(Rc<History>),
    Repository(Box<ChartRepository>),
    Oci(oci::Repository),
    Web(web::Template),
}

/// The source's last lasting answer to a request for its releases.
#[derive(Clone)]
struct Listing {
    answered: Instant,
    versions: Result<Versions>,
}

pub struct Catalog {
    /// How messages name it.
    pub address: String,
    backend: Backend,
    /// Only a remote source has one.
    queue: Option<Rc<Queue>>,
    cache: Rc<RefCell<Cache>>,
    listing: RefCell<Option<Listing>>,
    last_check_failed: Cell<bool>,
}

impl Catalog {
    pub fn new(location: Location, options: &SourceOptions, pull_secret: Option<PullSecret>) -> Self {
        let backend = match &location {
            Location::Folder { path, chart } => Backend::Folder(Folder { path: path.clone(), chart: chart.clone() }),
            Location::Oci(url) => Backend::Oci(oci::Repository::new(url, options, pull_secret)),
            Location::Repository { url, chart } => {
                Backend::Repository(Box::new(ChartRepository::new(url, chart, options, pull_secret)))
            }
            Location::Web(address) => Backend::Web(web::Template::new(address, Authorizer::web(options, pull_secret))),
        };
        let cache = options.shared_caches.as_ref().map(|caches| caches.of(&location)).unwrap_or_default();
        Self { queue: location.host().map(|host| Queue::of(&host)), cache, ..Self::of(location.to_string(), backend) }
    }

    pub fn of_helm_release(history: Rc<History>) -> Self {
        Self::of(helm::title(&history.release), Backend::Helm(history))
    }

    fn of(address: String, backend: Backend) -> Self {
        Self {
            address,
            backend,
            queue: None,
            cache: Rc::default(),
            listing: RefCell::default(),
            last_check_failed: Cell::default(),
        }
    }

    pub fn is_remote(&self) -> bool {
        self.queue.is_some()
    }

    /// Whether an error means that the release is not there, and not that the source would not say.
    pub fn shows_absence(&self, error: &SourceError) -> bool {
        match self.backend {
            Backend::Web(_) => web::shows_absence(error),
            _ => matches!(error, SourceError::NotFound { .. }),
        }
    }

    /// A release, fetched at most once while it is in use.
    pub async fn release(&self, version: &Version, priority: Priority) -> Result<Rc<Release>> {
        if let Some(release) = self.cached(version) {
            return Ok(release);
        }
        if priority == Priority::Ahead && self.cache.borrow().is_missing(version) {
            return Err(self.not_found(version));
        }
        // The job before this one may have fetched it.
        let fetch_unless_cached = async || {
            let outage = self.cache.borrow().outage();
            match self.cached(version).map(Ok).or(outage.map(Err)) {
                Some(known) => known,
                None => self.fetch(version).await.inspect_err(|error| self.cache.borrow_mut().note_failure(error)),
            }
        };
        self.in_turn(priority, fetch_unless_cached).await
    }

    /// The wanted release. A folder is read again, as it may have been half copied the last time.
    pub async fn current(&self, version: &Version) -> Result<Rc<Release>> {
        let release = if self.is_remote() {
            self.release(version, Priority::Needed).await?
        } else {
            match self.fetch(version).await {
                // A chart may change without a new version, so what an earlier revision had says nothing of this one.
                Err(error) if matches!(self.backend, Backend::Folder(_)) => self.cached(version).ok_or(error)?,
                fetched => fetched?,
            }
        };
        let mut cache = self.cache.borrow_mut();
        cache.set_wanted(version);
        cache.evict();
        Ok(release)
    }

    /// Whether a release could be pulled now. It always asks the source, and downloads nothing.
    pub async fn check(&self, version: &Version) -> Result<()> {
        self.cache.borrow_mut().evict();
        let ask = async || match &self.backend {
            Backend::Folder(folder) => Ok(list_folder(folder.clone()).await?.contains(version)),
            // Every pass lists its revisions, and a watch shows a new one.
            Backend::Helm(_) => Ok(true),
            Backend::Repository(repository) => repository.has(version).await,
            Backend::Oci(repository) => repository.has(version).await,
            Backend::Web(template) => template.has(version).await,
        };
        let answer = self.in_turn(Priority::Ahead, ask).await;
        // A listing that was refused during a failure says nothing of the list itself.
        if self.last_check_failed.replace(answer.is_err()) {
            self.listing.borrow_mut().take_if(|listing| listing.versions.is_err());
        }
        if answer? { Ok(()) } else { Err(self.not_found(version)) }
    }

    /// The stable releases that the source names, which may be fewer than it has. A web address cannot be listed, so
    /// there they are the releases that follow `start`.
    ///
    /// A remote listing, or the refusal of one, is good for `max_age`. Unless that is zero, an older listing stands
    /// in while the source is down.
    pub async fn versions(&self, start: &Version, max_age: Duration, priority: Priority) -> Result<Versions> {
        let last = self.last_listing(start);
        if let Some(last) = &last
            && self.is_remote()
            && last.answered.elapsed() < max_age
        {
            return last.versions.clone();
        }
        let versions = if priority == Priority::Needed && self.is_remote() {
            let listed = timeout(NEEDED_LISTING_DEADLINE, self.list(start, priority)).await;
            listed.unwrap_or_else(|_| Err(SourceError::SlowListing { location: self.address.clone() }))
        } else {
            self.list(start, priority).await
        };
        if !versions.as_ref().is_err_and(SourceError::is_transient) {
            self.listing.replace(Some(Listing { answered: Instant::now(), versions: versions.clone() }));
            return versions;
        }
        match last {
            Some(Listing { versions: Ok(older), .. }) if !max_age.is_zero() => Ok(older),
            _ => versions,
        }
    }

    fn last_listing(&self, start: &Version) -> Option<Listing> {
        let listing = self.listing.borrow().clone()?;
        match (&self.backend, &listing.versions) {
            (Backend::Web(_), Ok(versions)) if !versions.contains(start) => None,
            _ => Some(listing),
        }
    }

    async fn list(&self, start: &Version, priority: Priority) -> Result<Versions> {
        let mut versions = match &self.backend {
            Backend::Folder(folder) => list_folder(folder.clone()).await?,
            Backend::Helm(history) => Box::pin(history.versions()).await?,
            Backend::Repository(repository) => {
                match repository.known_versions().filter(|_| priority == Priority::Needed) {
                    Some(versions) => versions,
                    None => self.in_turn(priority, async || repository.versions().await).await?,
                }
            }
            Backend::Oci(repository) => self.in_turn(priority, async || repository.versions().await).await?,
            Backend::Web(_) => web::successors(start, async |version| self.release(version, priority).await).await?,
        };
        versions.retain(|version| version.pre.is_empty());
        Ok(Rc::new(versions))
    }

    async fn fetch(&self, version: &Version) -> Result<Rc<Release>> {
        let parse = async |package: Option<Package>| match package {
            Some(package) => parser::parse(package, format!("Release {version} in {}", self.address)).await.map(Some),
            None => Ok(None),
        };
        let crds = match &self.backend {
            Backend::Folder(folder) => parse(Some(Package::Folder(folder.clone(), version.clone()))).await?,
            Backend::Helm(history) => history.crds(version).await?,
            Backend::Oci(repository) => parse(repository.chart(version).await?).await?,
            Backend::Repository(repository) => parse(repository.chart(version).await?).await?,
            Backend::Web(template) => parse(template.manifest(version).await?).await?,
        };
        let Some(crds) = crds else {
            self.cache.borrow_mut().set_missing(version);
            return Err(self.not_found(version));
        };
        let release = Rc::new(Release { version: version.clone(), crds });
        self.cache.borrow_mut().insert(release.clone());
        Ok(release)
    }

    async fn in_turn<T>(&self, priority: Priority, job: impl AsyncFn() -> T) -> T {
        // On the heap, or the state of a whole request would be part of every caller's future.
        match &self.queue {
            Some(queue) => Box::pin(queue.run(priority, job)).await,
            None => Box::pin(job()).await,
        }
    }

    fn cached(&self, version: &Version) -> Option<Rc<Release>> {
        self.cache.borrow_mut().get(version)
    }

    fn not_found(&self, version: &Version) -> SourceError {
        SourceError::NotFound { location: self.address.clone(), version: version.clone() }
    }
}

async fn list_folder(folder: Folder) -> Result<BTreeSet<Version>> {
    blocking(move || folder.versions()).await
}
