//! Black-box tests: the real binary against a real etcd and kube-apiserver, one control plane for each test.
//!
//! A control plane costs seconds, so one test often tells several related stories, each a function of its own.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod admission;

mod add_ons;
mod conversion;
mod crdsync;
mod detection;
mod drift;
mod file_formats;
mod folder_source;
mod following;
mod helm;
mod https_source;
mod interference;
mod loss;
mod migration;
mod oci_source;
mod other_owners;
mod plan;
mod providers;
mod rollback;
mod terminal;
mod upgrade_path;
