//! Reads installed CRDs, each in full only when it has changed.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::sync::watch;

use super::survey::Survey;
use crate::cluster::Cluster;
use crate::model::crd::Installed;
use crate::model::finding::{Finding, Reason, Result};
use crate::model::resource::{Metadata, Resource};

/// What is set aside for a CRD whose size is not known yet. The largest real ones have about four times as much.
const ASSUMED_BYTES: usize = 256 << 10;

const AS_GOOD_AS_A_READ: Duration = Duration::from_secs(1);

/// The resource version of every CRD in the cluster, by name.
pub type Index = BTreeMap<String, String>;

/// Who is asked whether a CRD that was read before has changed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Freshness {
    Watch,
    /// After a write, when the watch may not have caught up.
    Server,
}

pub struct CrdReader {
    cluster: Cluster,
    /// Kept current by a watch, where there is one.
    watched: Option<watch::Receiver<Index>>,
    known: RefCell<BTreeMap<String, Rc<Installed>>>,
    /// When the API server answered a write with the known CRD, until that has been used once.
    just_written: RefCell<BTreeMap<String, Instant>>,
}

impl CrdReader {
    pub fn new(cluster: Cluster, watched: Option<watch::Receiver<Index>>) -> Self {
        Self { cluster, watched, known: RefCell::default(), just_written: RefCell::default() }
    }

    /// One that needs no request for the CRDs of a survey.
    pub fn of_survey(cluster: Cluster, survey: &Survey) -> Self {
        let index =
            survey.outlines.iter().map(|crd| (crd.def.name.clone(), crd.resource_version().to_owned())).collect();
        Self { known: RefCell::new(survey.whole.clone()), ..Self::new(cluster, Some(watch::channel(index).1)) }
    }

    pub async fn names(&self) -> Result<BTreeSet<String>> {
        if let Some(index) = &self.watched {
            let index = index.borrow();
            self.known.borrow_mut().retain(|name, _| index.contains_key(name));
            return Ok(index.keys().cloned().collect());
        }
        names(&self.cluster).await
    }

    /// Those of the named CRDs that exist.
    pub async fn read(
        &self,
        names: BTreeSet<&String>,
        freshness: Freshness,
    ) -> Result<BTreeMap<String, Rc<Installed>>> {
        let found = futures::future::try_join_all(names.into_iter().map(|name| self.one(name, freshness))).await?;
        Ok(found.into_iter().flatten().map(|crd| (crd.def.name.clone(), crd)).collect())
    }

    async fn one(&self, name: &str, freshness: Freshness) -> Result<Option<Rc<Installed>>> {
        let known = self.known.borrow().get(name).cloned();
        let is_fresh = self.just_written.borrow_mut().remove(name).is_some_and(|at| at.elapsed() < AS_GOOD_AS_A_READ);
        if let Some(known) = known
            && (is_fresh || self.resource_version(name, freshness).await?.as_deref() == Some(known.resource_version()))
        {
            return Ok(Some(known));
        }
        self.forget(name);
        let crd = read_crd(&self.cluster, name).await?;
        self.known.borrow_mut().extend(crd.clone().map(|crd| (name.to_owned(), crd)));
        Ok(crd)
    }

    async fn resource_version(&self, name: &str, freshness: Freshness) -> Result<Option<String>> {
        if let (Some(index), Freshness::Watch) = (&self.watched, freshness) {
            return Ok(index.borrow().get(name).cloned());
        }
        let found: Option<Metadata> = self.cluster.find(&Resource::crds().get(name).metadata()).await?;
        Ok(found.and_then(|crd| crd.metadata.resource_version))
    }

    /// Takes in the answer to a write.
    pub fn remember(&self, crd: Rc<Installed>) {
        self.just_written.borrow_mut().insert(crd.def.name.clone(), Instant::now());
        self.known.borrow_mut().insert(crd.def.name.clone(), crd);
    }

    /// Drops a CRD that has changed, which spares asking whether it has.
    pub fn forget(&self, name: &str) {
        self.known.borrow_mut().remove(name);
    }

    pub fn forget_all(&self) {
        self.known.borrow_mut().clear();
    }
}

/// As fresh as a watch would have them. Any other list makes the server decode every CRD.
pub(super) async fn names(cluster: &Cluster) -> Result<BTreeSet<String>> {
    let rows: Vec<Value> = cluster.all(Resource::crds().list().rows().cached()).await?;
    Ok(rows.iter().filter_map(|row| row["cells"][0].as_str().map(str::to_owned)).collect())
}

pub async fn read_crd(cluster: &Cluster, name: &str) -> Result<Option<Rc<Installed>>> {
    let _share = cluster.schema_budget.take(ASSUMED_BYTES).await;
    let Some(document) = cluster.find(&Resource::crds().get(name)).await? else { return Ok(None) };
    installed(document).map(Some)
}

pub fn installed(document: Value) -> Result<Rc<Installed>> {
    let unreadable = |cause| {
        Finding::new(Reason::ClusterUnavailable, format!("The cluster {cause}"), "Inspect that CRD with kubectl")
    };
    Ok(Rc::new(Installed::new(document).map_err(unreadable)?))
}
