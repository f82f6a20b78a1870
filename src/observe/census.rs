//! Counts the objects that `sync` would rewrite, for `plan` to show.

use super::Metadata;
use crate::cluster::{Cluster, Pages};
use crate::model::crd::managed_fields;
use crate::model::finding::Result;
use crate::plan::CrdPlan;

#[derive(Clone, Copy, Debug, Default)]
pub struct Census {
    pub to_migrate: usize,
    pub to_mend: usize,
}

pub async fn census(cluster: &Cluster, crd: &CrdPlan) -> Result<Census> {
    let mut census = Census::default();
    let live = crd.live.as_ref().filter(|_| crd.is_managed());
    let Some(resource) = live.and_then(|live| Some(live.def.resource(live.def.readable()?))) else { return Ok(census) };
    let known = crd.wanted.api_versions();
    let mut pages = Pages::new(cluster, resource.list().metadata());
    while let Some(page) = pages.next().await? {
        for object in page.items::<Metadata>() {
            let entries = object?.metadata.managed_fields.unwrap_or_default();
            census.to_migrate += usize::from(crd.migration.is_some());
            census.to_mend += usize::from(managed_fields::mended(&entries, &known, "").is_some());
        }
    }
    Ok(census)
}
