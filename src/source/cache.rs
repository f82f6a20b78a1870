//! The releases that have been read from one source, for as long as somebody asks for them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use tokio::time::Instant;

use super::{Location, SourceError};
use crate::model::release::Release;
use crate::model::version::Version;

/// Several times the hour after which the likely next releases are asked for again.
const MAX_IDLE: Duration = Duration::from_secs(6 * 3600);
const MAX_RELEASES: usize = 48;
const MISSING_FOR: Duration = Duration::from_secs(300);

struct Entry {
    release: Rc<Release>,
    used: Instant,
}

/// One cache for each address, for catalogs that log in on their own and should still pull each release once.
#[derive(Clone, Default)]
pub struct SharedCaches(Rc<RefCell<HashMap<Location, Rc<RefCell<Cache>>>>>);

impl SharedCaches {
    pub(super) fn of(&self, location: &Location) -> Rc<RefCell<Cache>> {
        let shared = || Rc::new(RefCell::new(Cache { is_shared: true, ..Cache::default() }));
        self.0.borrow_mut().entry(location.clone()).or_insert_with(shared).clone()
    }
}

#[derive(Default)]
pub struct Cache {
    entries: HashMap<Version, Entry>,
    /// It is never dropped, since it repairs the CRDs while the source is down.
    wanted: Option<Version>,
    missing: HashMap<Version, Instant>,
    /// Only a shared cache keeps an outage, so that a fleet waits for a silent source once and not for each cluster.
    is_shared: bool,
    outage: Option<SourceError>,
}

impl Cache {
    pub fn get(&mut self, version: &Version) -> Option<Rc<Release>> {
        let entry = self.entries.get_mut(version)?;
        entry.used = Instant::now();
        Some(entry.release.clone())
    }

    pub fn insert(&mut self, release: Rc<Release>) {
        self.missing.remove(&release.version);
        self.entries.insert(release.version.clone(), Entry { release, used: Instant::now() });
        self.evict();
    }

    pub fn note_failure(&mut self, error: &SourceError) {
        if self.is_shared && matches!(error, SourceError::Connection { .. } | SourceError::TimedOut { .. }) {
            self.outage = Some(error.clone());
        }
    }

    pub fn outage(&self) -> Option<SourceError> {
        self.outage.clone()
    }

    pub fn set_wanted(&mut self, version: &Version) {
        self.wanted = Some(version.clone());
    }

    pub fn set_missing(&mut self, version: &Version) {
        self.missing.insert(version.clone(), Instant::now());
    }

    /// Whether the source lacked that release a short while ago.
    pub fn is_missing(&self, version: &Version) -> bool {
        self.missing.get(version).is_some_and(|since| since.elapsed() < MISSING_FOR)
    }

    pub fn evict(&mut self) {
        let is_wanted = |version: &Version| self.wanted.as_ref() == Some(version);
        self.missing.retain(|_, since| since.elapsed() < MISSING_FOR);
        self.entries.retain(|version, entry| is_wanted(version) || entry.used.elapsed() < MAX_IDLE);
        if self.entries.len() > MAX_RELEASES {
            let others = self.entries.iter().filter(|(version, _)| !is_wanted(version));
            let least_recent = others.min_by_key(|(_, entry)| entry.used).map(|(version, _)| version.clone());
            self.entries.retain(|version, _| Some(version) != least_recent.as_ref());
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    fn version(minor: usize) -> Version {
        Version::new(1, minor as u64, 0)
    }

    /// Releases 1.0 and up, added a second apart. The first is the wanted one.
    async fn cache_of(count: usize) -> Cache {
        let mut cache = Cache::default();
        cache.set_wanted(&version(0));
        for minor in 0..count {
            cache.insert(Rc::new(Release { version: version(minor), crds: Default::default() }));
            advance(Duration::from_secs(1)).await;
        }
        cache
    }

    fn first_three(cache: &mut Cache) -> [bool; 3] {
        [0, 1, 2].map(|minor| cache.get(&version(minor)).is_some())
    }

    #[tokio::test(start_paused = true)]
    async fn an_idle_release_goes_unless_it_is_the_wanted_one() {
        let mut cache = cache_of(3).await;
        advance(MAX_IDLE).await;
        cache.get(&version(2));
        cache.evict();
        assert_eq!(first_three(&mut cache), [true, false, true]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_full_cache_drops_the_least_recent_release() {
        assert_eq!(first_three(&mut cache_of(MAX_RELEASES + 1).await), [true, false, true]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_missing_release_is_remembered_for_a_while() {
        let mut cache = Cache::default();
        cache.set_missing(&version(1));
        assert!(cache.is_missing(&version(1)));
        advance(MISSING_FOR).await;
        assert!(!cache.is_missing(&version(1)));
    }
}
