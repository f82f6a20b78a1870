//! The operator beside Karpenter's own controller. `scripts/test-karpenter` builds the controllers and runs these.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod harness;

mod conversion;
mod rollback;
mod rollouts;
mod stale_crds;
mod upgrade;
