//! Bounds memory by bytes, across all syncs together.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

#[derive(Clone)]
pub struct Budget {
    total: usize,
    free: Arc<Semaphore>,
}

/// Bytes of a budget, which go back when this is dropped.
pub struct Share(Option<OwnedSemaphorePermit>);

impl Budget {
    pub fn of(total: usize) -> Self {
        Self { total, free: Arc::new(Semaphore::new(total)) }
    }

    /// Waits until that many bytes are free. More than the whole budget takes the whole budget.
    pub async fn take(&self, bytes: usize) -> Share {
        let bytes = bytes.min(self.total).try_into().unwrap_or(u32::MAX);
        Share(self.free.clone().acquire_many_owned(bytes).await.ok())
    }
}

impl Share {
    pub(super) fn shrink_to(&mut self, bytes: usize) {
        if let Some(part) = self.0.as_mut().and_then(|permit| permit.split(bytes)) {
            self.0 = Some(part);
        }
    }
}
