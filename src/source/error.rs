//! Why a source gave no answer.

use crate::model::finding::{Class, Finding};

#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub struct SourceError(pub(super) Finding);

impl SourceError {
    /// Whether another try may succeed without anyone's help.
    pub fn is_transient(&self) -> bool {
        self.0.reason.class() == Class::Transient
    }
}

impl From<SourceError> for Finding {
    fn from(error: SourceError) -> Self {
        error.0
    }
}
