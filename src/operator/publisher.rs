//! Writes a CRDSync's status when it has changed, with an Event for each finding that is new.

use std::cell::RefCell;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use kube::runtime::events::EventType;
use kube::{Resource as _, ResourceExt as _};
use serde_json::json;
use tokio::sync::Notify;

use super::Shared;
use super::events::Events;
use crate::model::api::{CRDSync, OPERATOR, Status, StoredSync};
use crate::model::finding::Finding;
use crate::model::resource::Resource;

/// Lets the watch catch up with our own write, and spaces out tries that fail.
const PAUSE: Duration = Duration::from_secs(1);

pub struct Publisher {
    shared: Rc<Shared>,
    name: String,
    pub events: Events,
    /// The status as it should be.
    wanted: RefCell<Status>,
    /// The status as the cluster was last known to hold it.
    stored: RefCell<Option<Status>>,
    stored_changed: Notify,
}

impl Publisher {
    pub fn new(shared: Rc<Shared>, sync: &StoredSync) -> Self {
        Self {
            name: sync.name_any(),
            events: Events { recorder: shared.recorder.clone(), about: sync.object_ref(&()) },
            shared,
            wanted: RefCell::new(sync.status()),
            stored: RefCell::new(Some(sync.status())),
            stored_changed: Notify::new(),
        }
    }

    pub fn status(&self) -> Status {
        self.wanted.borrow().clone()
    }

    /// Notes what a watch shows.
    pub fn saw(&self, status: Status) {
        self.stored.replace(Some(status));
        self.stored_changed.notify_one();
    }

    fn is_current(&self) -> bool {
        self.stored.borrow().as_ref() == Some(&self.wanted.borrow())
    }

    pub fn change(&self, change: impl FnOnce(&mut Status)) {
        let (before, mut after) = (self.status(), self.status());
        change(&mut after);
        for finding in after.blockers.iter().chain(&after.warnings) {
            if !before.blockers.contains(finding) && !before.warnings.contains(finding) {
                self.events.publish(
                    EventType::Warning,
                    &finding.reason,
                    &format!("{} {}", finding.message, finding.remedy),
                );
            }
        }
        let ready = |status: &Status| {
            status.condition("Ready").filter(|c| c.status == "True").map(|c| (c.reason.clone(), c.message.clone()))
        };
        if let Some((reason, message)) = ready(&after).filter(|now| Some(now) != ready(&before).as_ref()) {
            self.events.publish(EventType::Normal, &reason, &message);
        }
        self.shared.metrics.status(&self.name, &after);
        self.wanted.replace(after);
    }

    pub async fn flush(&self) {
        if self.is_current() {
            return;
        }
        let status = self.status();
        let metadata = json!({"name": self.name, "uid": self.events.about.uid});
        let body = json!({"apiVersion": CRDSync::api_version(&()), "kind": CRDSync::kind(&()), "metadata": metadata, "status": status});
        let call = Resource::of::<CRDSync>().apply(&self.name, OPERATOR, &body).status().metadata();
        // Whether a request that is cut off has arrived is unknown.
        self.stored.take();
        match self.shared.cluster.send(&call).await {
            Ok(()) => self.saw(status),
            Err(error) => tracing::warn!(sync = self.name, "{}", Finding::from(error)),
        }
    }

    /// Writes the status, and again whenever someone else has.
    pub async fn keep_in_place(&self) -> Infallible {
        loop {
            if self.is_current() {
                self.stored_changed.notified().await;
            } else {
                self.flush().await;
            }
            tokio::time::sleep(PAUSE).await;
        }
    }
}
