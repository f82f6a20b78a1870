//! The questions that change nothing: `audit`, a plan with no cluster, and a plan that is read at a glance.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod advice;
mod agreement;
mod any_crd;
mod fleet;
mod glance;
mod manifests;
