//! Paged lists, so that memory grows neither with the number of objects nor with their size.

use bytes::Bytes;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::{ApiError, Call, Cluster, Failure, Reply, parse};
use crate::model::resource::{Revision, revision};

/// The API counts objects and not bytes, so each page's count follows from the size of the objects before it.
const AIMED_BYTES: usize = 1 << 20;
/// A page that is larger is dropped unread, and asked for again with fewer objects.
pub(super) const MAX_BYTES: usize = 2 << 20;
const FIRST_COUNT: usize = 250;
const MAX_COUNT: usize = 500;

pub struct Pages<'a> {
    cluster: &'a Cluster,
    list: Call,
    count: usize,
    /// Where the next page starts: empty at first, `None` after the last.
    token: Option<String>,
}

pub struct Page {
    call: Call,
    items: Vec<Bytes>,
    /// Of the snapshot that the page is from.
    pub revision: Revision,
    /// How many objects follow this page, if the server says.
    pub remaining: usize,
    _reply: Reply,
}

impl Page {
    pub fn count(&self) -> usize {
        self.items.len()
    }

    /// The items, parsed one at a time.
    pub fn items<T: DeserializeOwned>(&self) -> impl Iterator<Item = Result<T, ApiError>> {
        self.items.iter().map(|item| parse(&self.call, item))
    }
}

impl<'a> Pages<'a> {
    pub fn new(cluster: &'a Cluster, list: Call) -> Self {
        Self { cluster, list, count: FIRST_COUNT, token: Some(String::new()) }
    }

    /// For a caller that may need the first object alone.
    pub fn starting_with_one(self) -> Self {
        Self { count: 1, ..self }
    }

    /// The next page. Every object that exists from the first page to the last is in one of them.
    ///
    /// A page holds a share of a budget, so no caller may wait for a page while it keeps another.
    pub async fn next(&mut self) -> Result<Option<Page>, ApiError> {
        #[derive(Deserialize)]
        struct List<'a> {
            metadata: ListMeta,
            #[serde(alias = "rows", borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        let Some(token) = self.token.clone() else { return Ok(None) };
        let reply = match self.request(&token).await {
            // Starting over might never finish, so go on where the server offers to.
            Err(ApiError { failure: Failure::Expired { token }, .. }) => {
                self.request(&token.unwrap_or_default()).await?
            }
            answer => answer?,
        };
        let List { metadata, items } = parse(&self.list, &reply.body)?;
        let items: Vec<_> = items.iter().flatten().map(|item| reply.body.slice_ref(item.get().as_bytes())).collect();
        self.count = (AIMED_BYTES * items.len() / reply.body.len()).clamp(1, MAX_COUNT);
        self.token = metadata.continue_.filter(|token| !token.is_empty());
        Ok(Some(Page {
            call: self.list.clone(),
            items,
            revision: revision(metadata.resource_version.as_deref()),
            remaining: metadata.remaining_item_count.and_then(|count| count.try_into().ok()).unwrap_or_default(),
            _reply: reply,
        }))
    }

    async fn request(&mut self, token: &str) -> Result<Reply, ApiError> {
        loop {
            let mut call = self.list.clone().with("limit", self.count).with("continue", token);
            // One object is as large as etcd lets it be.
            call.page_bytes = Some(if self.count > 1 { MAX_BYTES } else { 4 * MAX_BYTES });
            match self.cluster.request(&call).await {
                Err(error) if error.failure == Failure::PageTooLarge && self.count > 1 => {
                    self.count = self.count.div_ceil(if self.count > 16 { 16 } else { 3 });
                }
                answer => return answer,
            }
        }
    }
}

impl Cluster {
    /// How many objects a resource has, from a list of one.
    pub async fn count(&self, resource: &super::Resource) -> Result<usize, ApiError> {
        let first = Pages::new(self, resource.list().metadata()).starting_with_one().next().await?;
        Ok(first.map_or(0, |page| page.count() + page.remaining))
    }
}
