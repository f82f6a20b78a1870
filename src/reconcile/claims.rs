//! Which CRDSync manages which CRD, so that two never write the same one. The first to claim a CRD keeps it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

#[derive(Clone, Default)]
pub struct Claims(Rc<RefCell<BTreeMap<String, String>>>);

impl Claims {
    /// A CRDSync's status records its claims, so that a restart changes no hands.
    pub fn set(&self, sync: &str, crds: impl IntoIterator<Item = String>) {
        let mut claims = self.0.borrow_mut();
        claims.retain(|_, holder| holder != sync);
        for crd in crds {
            claims.entry(crd).or_insert_with(|| sync.to_owned());
        }
    }

    pub fn of(&self, sync: &str) -> Vec<String> {
        self.0.borrow().iter().filter(|(_, holder)| *holder == sync).map(|(crd, _)| crd.clone()).collect()
    }

    pub fn of_others(&self, sync: &str) -> BTreeMap<String, String> {
        self.0.borrow().clone().into_iter().filter(|(_, holder)| holder != sync).collect()
    }
}
