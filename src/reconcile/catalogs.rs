//! The source that a spec leads to. It is kept from pass to pass, with the releases that have been read from it.

use std::cell::RefCell;
use std::rc::Rc;

use super::Reconciler;
use crate::model::api::HelmReleaseRef;
use crate::model::finding::Result;
use crate::plan::{self, ClusterState};
use crate::source::{Catalog, History, Location, PullSecret};

#[derive(PartialEq)]
enum Key {
    Source { location: Location, pull_secret: Option<String> },
    HelmRelease(HelmReleaseRef),
}

#[derive(Default)]
pub(super) struct Catalogs {
    in_use: RefCell<Option<(Key, Rc<Catalog>)>>,
    history: RefCell<Option<Rc<History>>>,
}

impl Reconciler {
    /// For a caller that has begun to read the Helm release which the spec will name.
    pub fn with_history(self, history: Option<Rc<History>>) -> Self {
        self.catalogs.history.replace(history);
        self
    }

    pub(super) fn helm_history(&self, release: &HelmReleaseRef) -> Rc<History> {
        let mut known = self.catalogs.history.borrow_mut();
        known.take_if(|history| history.release != *release);
        known.get_or_insert_with(|| Rc::new(History::new(self.cluster.clone(), release.clone()))).clone()
    }

    pub(super) fn catalog(&self, cluster: &ClusterState) -> Result<Rc<Catalog>> {
        let (spec, options) = (&cluster.spec, &self.settings.source);
        let key = match spec.helm_release() {
            Some(release) => Key::HelmRelease(release.clone()),
            None => Key::Source {
                location: Location::parse(plan::release::source(cluster, options.default.as_deref())?, spec.chart())?,
                pull_secret: spec.source.as_ref().and_then(|source| source.pull_secret.clone()),
            },
        };
        let mut in_use = self.catalogs.in_use.borrow_mut();
        if let Some((_, catalog)) = in_use.as_ref().filter(|(known, _)| *known == key) {
            return Ok(catalog.clone());
        }
        let catalog = Rc::new(match &key {
            Key::HelmRelease(release) => Catalog::of_helm_release(self.helm_history(release)),
            Key::Source { location, pull_secret } => {
                self.catalogs.history.take();
                let (cluster, namespace) = (self.cluster.clone(), self.cluster.namespace.clone());
                Catalog::new(
                    location.clone(),
                    options,
                    pull_secret.clone().map(|name| PullSecret { cluster, namespace, name }),
                )
            }
        });
        *in_use = Some((key, catalog.clone()));
        Ok(catalog)
    }
}
