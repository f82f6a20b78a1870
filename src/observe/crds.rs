//! Reads installed CRDs, each in full only when it has changed.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Instant;

use serde_json::Value;
use tokio::sync::{OnceCell, watch};

use super::Metadata;
use crate::cluster::{Cluster, Resource, parse};
use crate::model::crd::Installed;
use crate::model::finding::{Finding, Reason, Result};

/// The resource version of every CRD in the cluster, by name.
pub type Index = BTreeMap<String, String>;

pub struct CrdReader {
    cluster: Cluster,
    /// Kept current by a watch. Without one, the names are listed once.
    watched: Option<watch::Receiver<Index>>,
    listed: OnceCell<BTreeSet<String>>,
    /// Off after a write, when the watch may not have caught up.
    trusts_watch: Cell<bool>,
    known: RefCell<BTreeMap<String, Rc<Installed>>>,
    /// For each CRD, its incarnation and the earliest moment by which its versions are known to have been written.
    versions_written: RefCell<BTreeMap<String, (String, Instant)>>,
}

impl CrdReader {
    pub fn new(cluster: Cluster, watched: Option<watch::Receiver<Index>>) -> Self {
        let (listed, trusts_watch, known, versions_written) = Default::default();
        Self { cluster, watched, listed, trusts_watch, known, versions_written }
    }

    pub fn trust_watch(&self, trust: bool) {
        self.trusts_watch.set(trust);
    }

    /// Whether the index shows any of the chosen CRDs otherwise than they were last read.
    pub fn differs_from(&self, index: &Index, chosen: impl Fn(&str) -> bool) -> bool {
        let known = self.known.borrow();
        known
            .iter()
            .any(|(name, crd)| chosen(name) && index.get(name).is_none_or(|version| version != crd.resource_version()))
            || index.keys().any(|name| chosen(name) && !known.contains_key(name))
    }

    pub async fn names(&self) -> Result<BTreeSet<String>> {
        if let Some(index) = &self.watched {
            let index = index.borrow();
            self.known.borrow_mut().retain(|name, _| index.contains_key(name));
            return Ok(index.keys().cloned().collect());
        }
        let list = async || -> Result<_> {
            let rows: Vec<Value> = self.cluster.all(Resource::crds().list().rows()).await?;
            Ok(rows.iter().filter_map(|row| row["cells"][0].as_str().map(str::to_owned)).collect())
        };
        self.listed.get_or_try_init(list).await.cloned()
    }

    /// Those of the named CRDs that exist.
    pub async fn read(&self, names: impl Iterator<Item = &String>) -> Result<BTreeMap<String, Rc<Installed>>> {
        let found = futures::future::try_join_all(names.map(|name| self.one(name))).await?;
        Ok(found.into_iter().flatten().map(|crd| (crd.def.name.clone(), crd)).collect())
    }

    async fn one(&self, name: &str) -> Result<Option<Rc<Installed>>> {
        let known = self.known.borrow().get(name).cloned();
        let get = Resource::crds().get(name);
        if let Some(known) = known {
            let current = match self.watched.as_ref().filter(|_| self.trusts_watch.get()) {
                Some(index) => index.borrow().get(name).cloned(),
                None => self
                    .cluster
                    .find::<Metadata>(&get.clone().metadata())
                    .await?
                    .and_then(|crd| crd.metadata.resource_version),
            };
            if current.as_deref() == Some(known.resource_version()) {
                return Ok(Some(known));
            }
        }
        let unreadable = |cause| {
            Finding::new(Reason::ClusterUnavailable, format!("The cluster {cause}"), "Inspect that CRD with kubectl")
        };
        self.forget(name);
        let reply = match self.cluster.send(&get).await {
            Err(error) if error.code() == 404 => return Ok(None),
            reply => reply?,
        };
        let crd = Rc::new(Installed::new(parse(&get, &reply.body)?).map_err(unreadable)?);
        let written = Instant::now().checked_sub(crd.versions_age(reply.date)).unwrap_or_else(Instant::now);
        // A write of labels alone makes the versions look new again, so an earlier sighting counts.
        let written = written.min(self.versions_written(&crd));
        self.versions_written.borrow_mut().insert(name.to_owned(), (crd.incarnation(), written));
        self.known.borrow_mut().insert(name.to_owned(), crd.clone());
        Ok(Some(crd))
    }

    /// A moment by which the CRD's versions had been written.
    pub fn versions_written(&self, crd: &Installed) -> Instant {
        let known = self.versions_written.borrow().get(&crd.def.name).cloned();
        known
            .filter(|(incarnation, _)| *incarnation == crd.incarnation())
            .map_or_else(Instant::now, |(_, written)| written)
    }

    /// Drops a CRD that is about to change, which spares asking whether it has.
    pub fn forget(&self, name: &str) {
        self.known.borrow_mut().remove(name);
    }
}
