//! One release of an add-on, as far as its CRDs go.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use super::crd::{Definition, Dialect};
use super::version::Version;

#[derive(Clone, Debug)]
pub struct Release {
    pub version: Version,
    /// By name.
    pub crds: BTreeMap<String, Arc<Definition>>,
}

impl Release {
    /// As that API server would store it.
    pub fn in_dialect(&self, dialect: Dialect) -> Rc<Self> {
        let stored = |def: &Arc<Definition>| def.in_dialect(dialect).map_or_else(|| def.clone(), Arc::new);
        let crds = self.crds.iter().map(|(name, def)| (name.clone(), stored(def))).collect();
        Rc::new(Self { version: self.version.clone(), crds })
    }
}
