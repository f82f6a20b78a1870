//! Visits every object of a resource, a few at a time.

use std::cell::RefCell;

use futures::{StreamExt as _, TryStreamExt as _, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::Executor;
use crate::cluster::{ApiError, Pages, Resource};
use crate::model::finding::{Finding, Reason, Result, named};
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
    Executor { cluster, writing, .. }: Executor<'_>,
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
    // After a failure no visit starts, and those under way finish: a visit may be two writes.
    let failure = RefCell::new(None);
    let objects = pages.try_flatten().take_while(|_| std::future::ready(failure.borrow().is_none()));
    let visits = objects.map(async |object| {
        let _writing = writing.read().await;
        let (meta, total) = object?;
        Ok((visit(&meta).await, meta, total))
    });
    let mut visits = std::pin::pin!(visits.buffer_unordered(AT_ONCE));
    let (mut done, mut refusals) = (0, Refusals::default());
    while let Some(visited) = visits.next().await {
        match visited {
            Ok((Err(error), meta, _)) if error.is_rejection() => {
                let object = named(&resource.kind, meta.namespace.as_deref(), meta.name.as_deref().unwrap_or_default());
                refusals.0.extend((refusals.0.len() < NAMED).then(|| (object, error.message().to_owned())));
            }
            Ok((Err(error), ..)) if !error.is_object_gone() => drop(failure.replace(Some(error))),
            Ok((.., total)) => {
                done += 1;
                progress(done, total.max(done));
            }
            Err(error) => drop(failure.replace(Some(error))),
        }
    }
    failure.take().map_or(Ok(()), Err)?;
    Ok((done, refusals))
}
