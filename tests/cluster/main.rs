//! Black-box tests: the real binary against a real etcd and kube-apiserver, one control plane for each test.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

mod premises;
