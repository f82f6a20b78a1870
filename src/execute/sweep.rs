//! Visits every object of a resource, a few at a time.

use futures::{StreamExt as _, TryStreamExt as _, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::cluster::{ApiError, Cluster, Pages, Resource};
use crate::finding::{Finding, Reason, Result, named};
use crate::observe::Metadata;

/// Each request waits out the server's Retry-After in its slot, so a server that pushes back gets fewer.
const AT_ONCE: usize = 8;
/// How many refused objects are named.
const NAMED: usize = 10;

/// The objects whose write the server refused, with its words.
#[derive(Default)]
pub struct Refusals(Vec<(String, String)>);

impl Refusals {
    pub fn findings(self, reason: Reason, what: &str, remedy: &str) -> Vec<Finding> {
        self.0
            .iter()
            .map(|(object, cause)| Finding::about(reason, object, format!("{what}: {cause}"), remedy))
            .collect()
    }
}

/// Calls `visit` with each object's metadata, and `progress` with the number done and the total. An object that is
/// refused does not stop the others, and one that has been deleted meanwhile counts as done.
pub async fn sweep(
    cluster: &Cluster,
    resource: &Resource,
    visit: impl AsyncFn(&ObjectMeta) -> Result<(), ApiError>,
    progress: impl Fn(usize, usize),
) -> Result<(usize, Refusals)> {
    let pages =
        stream::try_unfold((Pages::new(cluster, resource.list().metadata()), 0), async |(mut pages, before)| {
            let Some(page) = pages.next().await? else { return Ok::<_, ApiError>(None) };
            let listed = before + page.count();
            let total = listed + page.remaining;
            let objects = page.items::<Metadata>().map(move |object| object.map(|object| (object.metadata, total)));
            Ok(Some((stream::iter(objects), (pages, listed))))
        });
    let visits = pages.try_flatten().map_ok(|(meta, total)| {
        let visit = &visit;
        async move { Ok((visit(&meta).await, meta, total)) }
    });
    let mut visits = std::pin::pin!(visits.try_buffer_unordered(AT_ONCE));
    let (mut done, mut refusals) = (0, Refusals::default());
    while let Some((result, meta, total)) = visits.next().await.transpose()? {
        match result {
            Err(error) if error.is_rejection() => {
                let object = named(&resource.kind, meta.namespace.as_deref(), meta.name.as_deref().unwrap_or_default());
                refusals.0.extend((refusals.0.len() < NAMED).then(|| (object, error.message().to_owned())));
            }
            Err(error) if !error.is_object_gone() => return Err(error.into()),
            _ => done += 1,
        }
        progress(done, total.max(done));
    }
    Ok((done, refusals))
}
