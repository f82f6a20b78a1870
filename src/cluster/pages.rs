//! Paged lists, so that memory does not grow with the number of objects.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::{ApiError, Call, Cluster, parse};

const PAGE_SIZE: usize = 250;

pub struct Pages<'a> {
    cluster: &'a Cluster,
    list: Call,
    size: usize,
    /// Where the next page starts: empty at first, `None` after the last.
    token: Option<String>,
}

pub struct Page {
    call: Call,
    items: Vec<Box<RawValue>>,
    pub resource_version: String,
    /// How many objects follow this page, if the server says.
    pub remaining: usize,
}

impl Page {
    pub fn count(&self) -> usize {
        self.items.len()
    }

    /// The items, parsed one at a time.
    pub fn items<T: DeserializeOwned>(self) -> impl Iterator<Item = Result<T, ApiError>> {
        self.items.into_iter().map(move |item| parse(&self.call, item.get().as_bytes()))
    }
}

impl<'a> Pages<'a> {
    pub fn new(cluster: &'a Cluster, list: Call) -> Self {
        Self { cluster, list, size: PAGE_SIZE, token: Some(String::new()) }
    }

    pub fn of_size(self, size: usize) -> Self {
        Self { size, ..self }
    }

    /// The next page. Every object that exists from the first page to the last is in one of them.
    pub async fn next(&mut self) -> Result<Option<Page>, ApiError> {
        #[derive(Deserialize)]
        struct List {
            metadata: ListMeta,
            #[serde(alias = "rows")]
            items: Option<Vec<Box<RawValue>>>,
        }
        let Some(token) = self.token.clone() else { return Ok(None) };
        let from = |token: String| self.list.clone().with("limit", self.size).with("continue", token);
        let List { metadata, items } = match self.cluster.read(&from(token)).await {
            // The snapshot has been compacted away. Starting over might never finish, so go on where the server offers to.
            Err(error) if error.code() == 410 => {
                self.cluster.read(&from(error.continuation().unwrap_or_default())).await?
            }
            answer => answer?,
        };
        self.token = metadata.continue_.filter(|token| !token.is_empty());
        Ok(Some(Page {
            call: self.list.clone(),
            items: items.unwrap_or_default(),
            resource_version: metadata.resource_version.unwrap_or_default(),
            remaining: metadata.remaining_item_count.and_then(|count| count.try_into().ok()).unwrap_or_default(),
        }))
    }
}
