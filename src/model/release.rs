//! One release of an add-on, as far as its CRDs go.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::crd::Definition;
use super::version::Version;

#[derive(Clone, Debug)]
pub struct Release {
    pub version: Version,
    /// By name.
    pub crds: BTreeMap<String, Arc<Definition>>,
}
