//! A question about stored objects that a plan needs answered.

use serde_json::Value;

use super::custody::{self, Custody};
use crate::cluster::Resource;
use crate::model::crd::Installed;
use crate::model::finding::{Class, Reason};
use crate::observe::Snapshot;

/// Says what is wrong with an object, in words that follow its name.
type Test = Box<dyn Fn(&Value) -> Option<String>>;

pub struct Probe {
    pub resource: Resource,
    pub reason: Reason,
    pub remedy: String,
    /// Every object offends, so that one is enough to know.
    pub first_is_enough: bool,
    /// It reads through an API version that only the planned write makes usable.
    pub needs_the_write: bool,
    /// The releases to run first if an object offends.
    pub stops: Vec<String>,
    test: Test,
}

impl Probe {
    /// Finds the objects that fail a test.
    pub fn each(
        resource: Resource,
        reason: Reason,
        remedy: String,
        test: impl Fn(&Value) -> Option<String> + 'static,
    ) -> Self {
        Self {
            resource,
            reason,
            remedy,
            first_is_enough: false,
            needs_the_write: false,
            stops: Vec::new(),
            test: Box::new(test),
        }
    }

    /// Finds out whether a CRD has any object at all. `None` if it serves no version to ask through.
    pub fn any(live: &Installed, reason: Reason, predicate: String, remedy: String) -> Option<Self> {
        let resource = live.def.resource(live.def.readable()?);
        Some(Self { first_is_enough: true, ..Self::each(resource, reason, remedy, move |_| Some(predicate.clone())) })
    }

    pub fn examine(&self, object: &Value) -> Option<String> {
        (self.test)(object)
    }

    /// Whether it asks about a CRD that the sync manages.
    pub fn is_ours(&self, snapshot: &Snapshot) -> bool {
        custody::of(snapshot, &self.resource.crd_name()) == Custody::Ours
    }

    pub fn blocks(&self) -> bool {
        self.reason.class() != Class::Notice
    }
}
