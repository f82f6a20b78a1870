//! The watches that drive the operator. They only say when to look; a pass reads what it needs itself.

use std::collections::HashMap;
use std::convert::Infallible;
use std::fmt::Debug;
use std::rc::Rc;
use std::time::Duration;

use futures::{Stream, StreamExt as _};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::core::{PartialObjectMeta, WatchEvent};
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt as _};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::watch;

use crate::cluster::Cluster;
use crate::model::finding::{causes, plain};
use crate::observe::Index;
use crate::observe::scan::Scan;
use crate::observe::workload::version_inputs;

/// The server ends each watch after this long, which is how one that hangs silently gets noticed.
const WATCH_SECONDS: u32 = 25;
/// A CRD's metadata can hold a whole copy of it, in kubectl's annotation.
const CRDS_IN_A_PAGE: u32 = 20;
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub fn config() -> watcher::Config {
    watcher::Config::default().timeout(WATCH_SECONDS)
}

/// A watch that outlasts every error.
pub fn events<K>(api: Api<K>, config: watcher::Config) -> impl Stream<Item = Event<K>>
where
    K: kube::Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    const FIRST_PAUSE: Duration = Duration::from_millis(100);
    /// The watcher's own lists have no deadline.
    const LIST_DEADLINE: Duration = Duration::from_secs(30);
    let start = move || watcher::watcher(api.clone(), config.clone()).boxed();
    futures::stream::unfold((start(), start, true), async |(mut stream, start, mut listing)| {
        let mut pause = FIRST_PAUSE;
        loop {
            let deadline = if listing { LIST_DEADLINE } else { Duration::MAX };
            match tokio::time::timeout(deadline, stream.next()).await {
                Ok(Some(Ok(event))) => {
                    listing = matches!(event, Event::Init | Event::InitApply(_));
                    return Some((event, (stream, start, listing)));
                }
                Ok(Some(Err(error))) => {
                    tracing::warn!(kind = %K::kind(&()), "A watch failed: {}", plain(&causes(&error)))
                }
                _ => stream = start(),
            }
            tokio::time::sleep(pause).await;
            pause = if listing { LONGEST_PAUSE / 5 } else { (pause * 2).min(LONGEST_PAUSE) };
        }
    })
}

/// Keeps the index of all CRDs current, from their metadata alone.
pub async fn index(cluster: &Cluster, index: &watch::Sender<Index>) -> Infallible {
    let api = Api::<PartialObjectMeta<CustomResourceDefinition>>::all(cluster.client.clone());
    let entry = |crd: PartialObjectMeta<_>| (crd.name_any(), crd.resource_version().unwrap_or_default());
    let mut listed = Index::new();
    let follow = events(api, config().page_size(CRDS_IN_A_PAGE)).for_each(|event| {
        match event {
            Event::Init => listed.clear(),
            Event::InitApply(crd) => listed.extend([entry(crd)]),
            Event::InitDone => drop(index.send_replace(std::mem::take(&mut listed))),
            Event::Apply(crd) => index.send_modify(|index| index.extend([entry(crd)])),
            Event::Delete(crd) => index.send_modify(|index| drop(index.remove(&crd.name_any()))),
        }
        std::future::ready(())
    });
    follow.await;
    std::future::pending().await
}

/// Calls `changed` for every change to the selected Deployments, with whether a version may have changed.
pub async fn deployments(
    cluster: Cluster,
    namespace: Option<String>,
    (parameter, selector): (&str, String),
    changed: impl Fn(bool),
) {
    let api = namespace.map_or_else(
        || Api::all(cluster.client.clone()),
        |namespace| Api::namespaced(cluster.client.clone(), &namespace),
    );
    let config = if parameter == "labelSelector" { config().labels(&selector) } else { config().fields(&selector) };
    let mut known = HashMap::new();
    let follow = events::<Deployment>(api, config).for_each(|event| {
        match event {
            Event::Init => {}
            Event::InitDone => changed(false),
            Event::InitApply(one) | Event::Apply(one) => {
                changed(
                    known.insert(one.uid(), version_inputs(&one)).is_some_and(|before| before != version_inputs(&one)),
                );
            }
            Event::Delete(one) => changed(known.remove(&one.uid()).is_some()),
        }
        std::future::ready(())
    });
    follow.await;
}

pub async fn services(cluster: Cluster, namespace: String, changed: impl Fn()) {
    let api = Api::<PartialObjectMeta<Service>>::namespaced(cluster.client, &namespace);
    let changes =
        events(api, config()).filter(|event| std::future::ready(!matches!(event, Event::Init | Event::InitApply(_))));
    changes.for_each(async |_| changed()).await;
}

/// Ends when a new scan would find something else, so that objects need not be listed again and again.
pub async fn overturned(cluster: Cluster, scan: Rc<Scan>) {
    let position = || scan.holds_to.borrow().clone();
    while let Some(from) = position() {
        let watch = async {
            let call = scan.watch_call().watching(&from, WATCH_SECONDS);
            let mut events = std::pin::pin!(cluster.client.request_events::<Value>(call.request().ok()?).await.ok()?);
            while let Some(event) = events.next().await {
                let (object, deleted) = match event.ok()? {
                    WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, false),
                    WatchEvent::Deleted(object) => (object, true),
                    WatchEvent::Bookmark(bookmark) => {
                        scan.holds_to.replace(Some(bookmark.metadata.resource_version));
                        continue;
                    }
                    WatchEvent::Error(_) => return None,
                };
                if scan.is_overturned_by(&object, deleted) {
                    return Some(true);
                }
                scan.holds_to.replace(object["metadata"]["resourceVersion"].as_str().map(str::to_owned));
            }
            Some(false)
        };
        match tokio::time::timeout(Duration::from_secs(WATCH_SECONDS.into()) + LONGEST_PAUSE, watch).await {
            Ok(Some(true)) => return,
            Ok(Some(false)) => tokio::time::sleep(Duration::from_millis(100)).await,
            Ok(None) => break,
            Err(_) => {}
        }
    }
    // Changes may have been missed. The pause keeps a watch that always fails from turning into a loop of lists.
    tokio::time::sleep(2 * LONGEST_PAUSE).await;
}
