//! A watch that goes on from a list, on plain JSON.

use std::pin::Pin;

use futures::{Stream, StreamExt as _};
use kube::core::WatchEvent;
use serde_json::Value;

use super::{ApiError, Call, Cluster, DEADLINE, Failure};
use crate::model::finding::causes;
use crate::model::resource::{Revision, revision};

/// The server ends each watch after this long, which is how one that hangs silently gets noticed.
pub const WATCH_SECONDS: u32 = 25;

pub enum Change {
    Written(Value),
    Deleted(Value),
}

pub struct Watch {
    call: Call,
    events: Pin<Box<dyn Stream<Item = kube::Result<WatchEvent<Value>>>>>,
    /// Every change up to this revision has been given.
    pub position: Revision,
}

fn failed(call: &Call, error: kube::Error) -> ApiError {
    match error {
        kube::Error::Api(status) => ApiError::of_status(call, *status, None),
        error => ApiError::new(call, Failure::Unanswered, causes(&error)),
    }
}

impl Cluster {
    pub async fn watch(&self, list: Call, from: Revision) -> Result<Watch, ApiError> {
        let call = list.watching(from, WATCH_SECONDS);
        let unanswered = |cause: String| ApiError::new(&call, Failure::Unanswered, cause);
        let request = call.request().map_err(|error| unanswered(error.to_string()))?;
        let client = self.client.clone();
        let opened = tokio::time::timeout(DEADLINE, client.request_events(request)).await;
        let events = opened.map_err(|error| unanswered(error.to_string()))?.map_err(|error| failed(&call, error))?;
        Ok(Watch { events: Box::pin(events), call, position: from })
    }
}

impl Watch {
    /// `None` when the server has ended the watch. It may be dropped while it waits, and no change is lost.
    pub async fn next(&mut self) -> Result<Option<Change>, ApiError> {
        while let Some(event) = self.events.next().await {
            let change = match event.map_err(|error| failed(&self.call, error))? {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => Change::Written(object),
                WatchEvent::Deleted(object) => Change::Deleted(object),
                WatchEvent::Bookmark(bookmark) => {
                    self.position = revision(Some(&bookmark.metadata.resource_version));
                    continue;
                }
                WatchEvent::Error(status) => return Err(failed(&self.call, kube::Error::Api(status))),
            };
            let (Change::Written(object) | Change::Deleted(object)) = &change;
            self.position = revision(object["metadata"]["resourceVersion"].as_str());
            return Ok(Some(change));
        }
        Ok(None)
    }
}
