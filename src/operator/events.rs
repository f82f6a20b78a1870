//! Events on a CRDSync. Each is also a line in the log.

use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::{Event, EventType, Recorder};

use crate::model::finding::{causes, shortened};

/// The API server refuses a longer note.
const LONGEST_NOTE: usize = 1024;
const DEADLINE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Events {
    pub recorder: Recorder,
    pub about: ObjectReference,
}

impl Events {
    /// Publishes in the background: no write waits for an Event, and a lost one is only logged.
    pub fn publish(&self, kind: EventType, reason: &str, note: &str) {
        let sync = self.about.name.clone().unwrap_or_default();
        match kind {
            EventType::Normal => tracing::info!(sync, reason, "{note}"),
            EventType::Warning => tracing::warn!(sync, reason, "{note}"),
        }
        let note = Some(shortened(note, LONGEST_NOTE));
        // The recorder folds Events that differ in their note alone into a series, and only the first note would show.
        let action =
            format!("Sync-{}", &crate::model::crd::sha256(format!("{note:?}").as_bytes())["sha256:".len()..][..8]);
        let (event, events) =
            (Event { type_: kind, reason: reason.into(), note, action, secondary: None }, self.clone());
        tokio::task::spawn_local(async move {
            if let Ok(Err(error)) = tokio::time::timeout(DEADLINE, events.recorder.publish(&event, &events.about)).await
            {
                tracing::debug!(sync, "An Event was lost: {}", causes(&error));
            }
        });
    }
}
