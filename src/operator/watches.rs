//! The watches that drive the operator. They only say when to look; a pass reads what it needs itself.

use std::collections::HashMap;
use std::convert::Infallible;
use std::fmt::Debug;
use std::rc::Rc;
use std::time::Duration;

use futures::{Stream, StreamExt as _};
use k8s_openapi::api::core::v1::{Secret, Service};
use kube::core::{ApiResource, DynamicObject, DynamicResourceScope, GroupVersionKind, PartialObjectMeta};
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt as _};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use crate::cluster::{Change, Cluster, WATCH_SECONDS};
use crate::model::api::{HelmReleaseRef, WorkloadKind};
use crate::model::backoff::Pauses;
use crate::model::finding::{causes, plain};
use crate::model::helm;
use crate::model::resource::Resource;
use crate::model::workload::{Matching, Selector, WorkloadObject};
use crate::observe::Index;
use crate::observe::scan::list_of;
use crate::plan::check::{Presence, Scan};

/// A CRD's metadata can hold a whole copy of it, in kubectl's annotation.
const CRDS_IN_A_PAGE: u32 = 20;
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub fn config() -> watcher::Config {
    watcher::Config::default().timeout(WATCH_SECONDS)
}

/// The objects of a kind that is given at run time, so that the watcher is compiled once for all kinds.
fn api<K>(cluster: &Cluster, resource: &Resource, namespace: Option<&str>) -> Api<K>
where
    K: kube::Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
{
    let kind = GroupVersionKind::gvk(&resource.group, &resource.version, &resource.kind);
    let resource = ApiResource::from_gvk_with_plural(&kind, &resource.plural);
    match namespace {
        Some(namespace) => Api::namespaced_with(cluster.client.clone(), namespace, &resource),
        None => Api::all_with(cluster.client.clone(), &resource),
    }
}

/// A watch that outlasts every error.
pub fn events<K>(api: Api<K>, config: watcher::Config) -> impl Stream<Item = Event<K>>
where
    K: kube::Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    const FIRST_PAUSE: Duration = Duration::from_millis(100);
    /// The watcher's own lists have no deadline.
    const LIST_DEADLINE: Duration = Duration::from_secs(30);
    let resource = api.resource_url().to_owned();
    let start = move || watcher::watcher(api.clone(), config.clone()).boxed();
    futures::stream::unfold((start(), start, resource, true), async |(mut stream, start, resource, mut listing)| {
        let mut pauses = Pauses::new(FIRST_PAUSE, if listing { LONGEST_PAUSE / 5 } else { LONGEST_PAUSE });
        loop {
            let deadline = if listing { LIST_DEADLINE } else { Duration::MAX };
            match tokio::time::timeout(deadline, stream.next()).await {
                Ok(Some(Ok(event))) => {
                    listing = matches!(event, Event::Init | Event::InitApply(_));
                    return Some((event, (stream, start, resource, listing)));
                }
                Ok(Some(Err(error))) => {
                    tracing::warn!(resource, "A watch failed: {}", plain(&causes(&error)))
                }
                _ => stream = start(),
            }
            tokio::time::sleep(pauses.next_pause()).await;
        }
    })
}

/// Keeps the index of all CRDs current, from their metadata alone.
pub async fn index(cluster: &Cluster, index: &watch::Sender<Index>) -> Infallible {
    let api = api(cluster, &Resource::crds(), None);
    let entry = |crd: PartialObjectMeta| (crd.name_any(), crd.resource_version().unwrap_or_default());
    let mut listed = Index::new();
    let follow = events(api, config().page_size(CRDS_IN_A_PAGE)).for_each(|event| {
        match event {
            Event::Init => listed.clear(),
            Event::InitApply(crd) => listed.extend([entry(crd)]),
            Event::InitDone => {
                index.send_replace(std::mem::take(&mut listed));
            }
            Event::Apply(crd) => index.send_modify(|index| index.extend([entry(crd)])),
            Event::Delete(crd) => index.send_modify(|index| index.retain(|name, _| *name != crd.name_any())),
        }
        std::future::ready(())
    });
    follow.await;
    std::future::pending().await
}

pub enum DeploymentChange {
    /// The version of that Deployment may have changed.
    Version {
        namespace: Option<String>,
        name: String,
    },
    Other,
}

/// Calls `changed` for every change to the selected workloads.
pub async fn deployments(cluster: Cluster, selector: Selector, changed: impl Fn(DeploymentChange)) {
    futures::future::join_all(selector.kinds.iter().map(|kind| workloads(&cluster, &selector, *kind, &changed))).await;
}

async fn workloads(cluster: &Cluster, selector: &Selector, kind: WorkloadKind, changed: impl Fn(DeploymentChange)) {
    let api = api(cluster, &kind.resource(), selector.namespace.as_deref());
    let config = match &selector.matching {
        Matching::Labels(labels) => config().labels(labels),
        Matching::Fields(fields) => config().fields(fields),
    };
    let (mut events, mut known) = (std::pin::pin!(events::<DynamicObject>(api, config)), HashMap::new());
    while let Some(event) = events.next().await {
        let (one, before, now) = match event {
            Event::Init => continue,
            Event::InitDone => (None, None, None),
            Event::InitApply(one) | Event::Apply(one) => {
                let object = serde_json::from_value::<WorkloadObject>(serde_json::json!(one));
                let now = object.map(|object| object.version_inputs()).unwrap_or_default();
                (Some(one.clone()), known.insert(one.uid(), now.clone()), Some(now))
            }
            Event::Delete(one) => (Some(one.clone()), known.remove(&one.uid()), None),
        };
        match one.filter(|_| before.is_some() && before != now) {
            Some(one) => changed(DeploymentChange::Version { namespace: one.namespace(), name: one.name_any() }),
            None => changed(DeploymentChange::Other),
        }
    }
}

pub async fn services(cluster: Cluster, namespace: String, changed: impl Fn()) {
    any_change(api(&cluster, &Resource::of::<Service>(), Some(&namespace)), config(), changed).await;
}

/// It watches the metadata of the release's Secrets, and so gets none of their content.
pub async fn helm_release(cluster: Cluster, release: HelmReleaseRef, changed: impl Fn()) {
    let api = api(&cluster, &Resource::of::<Secret>(), Some(&release.namespace));
    any_change(api, config().labels(&helm::selector(&release)), changed).await;
}

async fn any_change(api: Api<PartialObjectMeta>, config: watcher::Config, changed: impl Fn()) {
    let changes =
        events(api, config).filter(|event| std::future::ready(!matches!(event, Event::Init | Event::InitApply(_))));
    changes.for_each(async |_| changed()).await;
}

/// Ends when a new scan would find something else, so that objects need not be listed again and again.
pub async fn invalidated(cluster: &Cluster, scan: Rc<Scan>) {
    const SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 5);
    let list = match scan.only_object() {
        Some(name) => list_of(&scan).with("fieldSelector", format!("metadata.name={name}")),
        None => list_of(&scan),
    };
    'watches: while let Some(from) = scan.holds_to.get() {
        let Ok(mut watch) = cluster.watch(list.clone(), from).await else { break };
        while let Ok(next) = tokio::time::timeout(SILENCE, watch.next()).await {
            let is_invalid = match &next {
                Ok(Some(Change::Written(object))) => scan.is_invalidated_by(object, Presence::Present),
                Ok(Some(Change::Deleted(object))) => scan.is_invalidated_by(object, Presence::Deleted),
                Ok(None) => false,
                Err(_) => break 'watches,
            };
            if is_invalid {
                return;
            }
            scan.holds_to.set(Some(watch.position));
            if matches!(next, Ok(None)) {
                break;
            }
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    // Changes may have been missed. The pause keeps a watch that always fails from turning into a loop of lists.
    tokio::time::sleep(2 * LONGEST_PAUSE).await;
}
