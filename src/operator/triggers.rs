//! What calls for another pass of one CRDSync: changes to its workload, its Helm release, its Services and its CRDs.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use futures::FutureExt as _;
use tokio::sync::{Notify, watch};

use super::Task;
use super::watches::{self, DeploymentChange};
use crate::cluster::Cluster;
use crate::model::api::{DeploymentRef, HelmReleaseRef, Spec};
use crate::model::workload::Selector;
use crate::observe::Index;
use crate::plan::{self, deployment, karpenter};
use crate::report::Outcome;

#[derive(Default)]
struct Signals {
    /// Something has changed, so another pass is due.
    wake: Notify,
    /// The version or the spec has changed, so the running pass is of no use.
    interrupt: Notify,
    followed: RefCell<Option<DeploymentRef>>,
}

impl Signals {
    fn follows(&self, namespace: &Option<String>, name: &str) -> bool {
        self.followed
            .borrow()
            .as_ref()
            .is_some_and(|own| own.namespace == *namespace && own.name.as_deref() == Some(name))
    }

    fn interrupt(&self) {
        self.interrupt.notify_waiters();
        self.wake.notify_one();
    }
}

pub struct Triggers {
    cluster: Cluster,
    signals: Rc<Signals>,
    index: RefCell<watch::Receiver<Index>>,
    deployments: RefCell<Option<(Selector, Task)>>,
    helm_release: RefCell<Option<(HelmReleaseRef, Task)>>,
    /// By namespace.
    services: RefCell<BTreeMap<String, Task>>,
}

impl Triggers {
    pub fn new(cluster: Cluster, index: watch::Receiver<Index>, followed: Option<DeploymentRef>) -> Self {
        let signals = Rc::new(Signals { followed: RefCell::new(followed), ..Signals::default() });
        Self {
            cluster,
            signals,
            index: RefCell::new(index),
            deployments: RefCell::default(),
            helm_release: RefCell::default(),
            services: RefCell::default(),
        }
    }

    pub fn wake(&self) {
        self.signals.wake.notify_one();
    }

    pub fn interrupt(&self) {
        self.signals.interrupt();
    }

    pub async fn interrupted(&self) {
        self.signals.interrupt.notified().await;
    }

    /// The pass will see whatever has happened up to now.
    pub fn begin_pass(&self, spec: Option<&Spec>) {
        self.signals.wake.notified().now_or_never();
        self.index.borrow_mut().mark_unchanged();
        let release = spec.and_then(Spec::helm_release);
        self.watch_helm_release(release);
        // Where a Helm release has its workloads shows only in its record.
        if release.is_none() {
            self.watch_workloads(spec.and_then(|spec| deployment::selector(spec, None).ok()));
        }
    }

    fn watch_helm_release(&self, release: Option<&HelmReleaseRef>) {
        let mut watched = self.helm_release.borrow_mut();
        if watched.as_ref().map(|(release, _)| release) != release {
            let signals = self.signals.clone();
            *watched = release.map(|release| {
                let watch =
                    watches::helm_release(self.cluster.clone(), release.clone(), move || signals.wake.notify_one());
                (release.clone(), Task::spawn(watch))
            });
        }
    }

    fn watch_workloads(&self, selector: Option<Selector>) {
        let mut watched = self.deployments.borrow_mut();
        if watched.as_ref().map(|(selector, _)| selector) == selector.as_ref() {
            return;
        }
        let signals = self.signals.clone();
        let changed = move |change| match change {
            // Otherwise a look-alike could cut every migration short.
            DeploymentChange::Version { namespace, name } if signals.follows(&namespace, &name) => signals.interrupt(),
            _ => signals.wake.notify_one(),
        };
        *watched = selector.map(|selector| {
            (selector.clone(), Task::spawn(watches::deployments(self.cluster.clone(), selector, changed)))
        });
    }

    /// Points the watches at what a pass has found.
    pub fn follow(&self, outcome: &Outcome) {
        if let Some(cluster) = &outcome.cluster {
            self.signals.followed.replace(cluster.workload().map(|workload| workload.reference()));
            self.watch_workloads(deployment::selector(&cluster.spec, cluster.helm_record.as_ref()).ok());
        }
        let mut watched = self.services.borrow_mut();
        watched.retain(|namespace, _| outcome.service_namespaces.contains(namespace));
        for namespace in &outcome.service_namespaces {
            let signals = self.signals.clone();
            let watch = || {
                Task::spawn(watches::services(self.cluster.clone(), namespace.clone(), move || {
                    signals.wake.notify_one()
                }))
            };
            watched.entry(namespace.clone()).or_insert_with(watch);
        }
    }

    /// Ends when something is no longer as the pass saw it.
    pub async fn next_cause(&self, outcome: &Outcome) {
        let mut index = self.index.borrow().clone();
        let crd_changed = async {
            while index.changed().await.is_ok() {
                if has_changed(&index.borrow(), outcome) {
                    return;
                }
            }
            std::future::pending().await
        };
        tokio::select! { () = self.signals.wake.notified() => {}, () = crd_changed => {} }
    }
}

/// The echo of our own writes does not count, since the pass has read each CRD again after them.
fn has_changed(index: &Index, outcome: &Outcome) -> bool {
    let Some(cluster) = &outcome.cluster else { return false };
    let matters = |name: &String| {
        plan::depends_on(&cluster.spec, &cluster.status, name)
            || outcome.crds().iter().any(|crd| crd.wanted.name == *name)
    };
    let is_evidence = |name: &&String| cluster.is_karpenter() && karpenter::is_evidence(name);
    cluster
        .installed
        .iter()
        .any(|(name, live)| index.get(name).is_none_or(|version| version != live.resource_version()))
        || index.keys().any(|name| matters(name) && !cluster.installed.contains_key(name))
        || !index.keys().filter(is_evidence).eq(cluster.names.iter().filter(is_evidence))
}
