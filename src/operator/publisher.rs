//! Writes a CRDSync's status when it has changed, with an Event for each finding that is new.

use std::cell::RefCell;
use std::rc::Rc;

use kube::runtime::events::EventType;
use kube::{Resource as _, ResourceExt as _};
use serde_json::json;

use super::Shared;
use crate::cluster::Resource;
use crate::model::api::{CRDSync, OPERATOR, Status};
use crate::model::finding::Finding;
use crate::report::events::Events;

pub struct Publisher {
    shared: Rc<Shared>,
    name: String,
    pub events: Events,
    /// The status as it should be.
    wanted: RefCell<Status>,
    /// The status as the cluster was last known to hold it.
    stored: RefCell<Option<Status>>,
}

impl Publisher {
    pub fn new(shared: Rc<Shared>, sync: &CRDSync) -> Self {
        let events = Events { recorder: shared.recorder.clone(), about: sync.object_ref(&()) };
        let wanted = RefCell::new(sync.status.clone().unwrap_or_default());
        Self { shared, name: sync.name_any(), events, wanted, stored: RefCell::new(sync.status.clone()) }
    }

    /// Notes what a watch shows, so that a status which someone else has written is put right.
    pub fn saw(&self, status: Option<Status>) {
        self.stored.replace(status);
    }

    pub fn is_current(&self) -> bool {
        self.stored.borrow().as_ref() == Some(&self.wanted.borrow())
    }

    pub fn change(&self, change: impl FnOnce(Status) -> Status) {
        let before = self.wanted.borrow().clone();
        let after = change(before.clone());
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
        let status = self.wanted.borrow().clone();
        let metadata = json!({"name": self.name, "uid": self.events.about.uid});
        let body = json!({"apiVersion": CRDSync::api_version(&()), "kind": CRDSync::kind(&()), "metadata": metadata, "status": status});
        // Whether a request that is cut off has arrived is unknown.
        self.stored.take();
        match self
            .shared
            .cluster
            .send(&Resource::of::<CRDSync>().apply(&self.name, OPERATOR, &body).status().metadata())
            .await
        {
            Ok(_) => self.saw(Some(status)),
            Err(error) => tracing::warn!(sync = self.name, "{}", Finding::from(error)),
        }
    }
}
