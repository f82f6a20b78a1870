//! Runs checks over stored objects, with one list for all checks of a resource.

use std::rc::Rc;
use std::time::Duration;

use futures::future::join_all;
use serde::Deserialize;
use tokio::time::Instant;

use crate::cluster::{ApiError, Call, Cluster, Failure, Pages};
use crate::model::backoff::Pauses;
use crate::model::resource::{ReadFailure, Resource, Revision, revision};
use crate::plan::check::{ObjectCheck, Scan, Scope};

/// A cluster with several API servers takes 5 s to establish a new CRD.
const ESTABLISHING: Duration = Duration::from_secs(10);

pub async fn scan(cluster: &Cluster, checks: &[Rc<ObjectCheck>]) -> Vec<Rc<Scan>> {
    join_all(Scan::for_checks(checks).into_iter().map(|unanswered| scan_once_served(cluster, unanswered))).await
}

async fn scan_once_served(cluster: &Cluster, unanswered: Scan) -> Rc<Scan> {
    let (start, mut pauses) = (Instant::now(), Pauses::new(Duration::from_millis(3), Duration::from_secs(1)));
    loop {
        let mut scan = unanswered.anew();
        match read_into(cluster, &mut scan).await {
            Err(error) if error.failure == Failure::NotServed && start.elapsed() < ESTABLISHING => {
                tokio::time::sleep(pauses.next_pause()).await;
            }
            listed => {
                scan.finish(listed.err().map(Into::into));
                return Rc::new(scan);
            }
        }
    }
}

/// The list that a scan reads, and whose watch shows every change that could alter it.
pub fn list_of(scan: &Scan) -> Call {
    let list = scan.resource.list();
    if scan.scope() == Scope::WholeObjects { list } else { list.metadata() }
}

async fn read_into(cluster: &Cluster, scan: &mut Scan) -> Result<(), ApiError> {
    let first_is_enough = scan.scope() == Scope::FirstObject;
    let mut pages = Pages::new(cluster, list_of(scan));
    if first_is_enough {
        pages = pages.starting_with_one();
    }
    // Taken before any page, so that nobody waits for this budget with a share of the other.
    let _share = cluster.schema_budget.take(scan.schema_bytes()).await;
    let mut next = pages.next().await?;
    let snapshot = next.as_ref().map(|page| page.revision);
    while let Some(page) = next {
        let is_last = first_is_enough && page.count() > 0;
        let fetch = async { if is_last { Ok(None) } else { pages.next().await } };
        // The server prepares the next page while this one is examined.
        let examine = async {
            let page = page;
            tokio::task::yield_now().await;
            page.items().try_for_each(|object| object.map(|object| scan.add(&object, None)))
        };
        let (following, examined) = tokio::join!(fetch, examine);
        examined?;
        next = following?;
    }
    scan.holds_to.set(snapshot);
    Ok(())
}

/// Lists every object, and gives the revision of the one that was written last, or 0 if there is none.
pub async fn last_write(cluster: &Cluster, resource: &Resource) -> Result<Revision, ReadFailure> {
    #[derive(Deserialize)]
    struct Object {
        metadata: Version,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Version {
        resource_version: Option<String>,
    }
    let (mut pages, mut last) = (Pages::new(cluster, resource.list().metadata()), 0);
    while let Some(page) = pages.next().await? {
        for object in page.items::<Object>() {
            last = last.max(revision(object?.metadata.resource_version.as_deref()));
        }
    }
    Ok(last)
}
