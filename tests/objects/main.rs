//! What becomes of stored objects, with etcd as the witness: no value is lost, and no object is left behind.
//!
//! A control plane costs seconds, so one test often tells several related stories, each a function of its own.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod admission;
mod steps;

mod bridging;
mod late_changes;
mod loss;
mod proof;
mod refusals;
mod remedies;
mod stranded;
mod two_servers;
mod warnings;
