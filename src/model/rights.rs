//! Questions for RBAC.

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    /// Whoever this process is logged in as.
    Ourselves,
    ServiceAccount {
        namespace: String,
        name: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Right {
    pub verb: &'static str,
    pub group: String,
    /// A plural, or `*`.
    pub resource: String,
    /// `None` for all namespaces.
    pub namespace: Option<String>,
}

impl Right {
    pub fn new(verb: &'static str, group: &str, resource: &str) -> Self {
        Self { verb, group: group.into(), resource: resource.into(), namespace: None }
    }

    /// A right on the objects of a CRD.
    pub fn on_objects(verb: &'static str, crd: &str) -> Self {
        let (plural, group) = crd.split_once('.').unwrap_or_default();
        Self::new(verb, group, plural)
    }
}
