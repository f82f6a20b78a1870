//! The vocabulary of the black-box tests: a real control plane, releases, the real binary, and waiting.
//!
//! ```ignore
//! let (cluster, releases) = (Cluster::start(), Releases::samples());
//! cluster.deploy(&releases.workload("1.6.0"));
//! let _operator = cluster.operator(&releases).start();
//! cluster.await_in_sync("karpenter", "1.6.0");
//! cluster.assert_crds(&releases, "1.6.0");
//! ```

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod add_ons;
mod api;
mod audit;
mod balancer;
mod chart;
mod chart_repository;
mod cluster;
mod contexts;
mod conversion;
mod crds;
mod crdsync;
mod etcd;
mod etcd_relay;

mod net;
mod objects;
mod operator;
mod pki;
mod process;
mod proxy;
mod registry;
mod releases;
mod second_server;
mod server;
mod stage;
mod tools;
mod wait;
mod webhook;
mod widgets;
mod workload;

pub use serde_json::{Value, json};

pub use self::{
    add_ons::*, api::*, audit::*, balancer::*, chart::*, chart_repository::*, cluster::*, contexts::*, conversion::*,
    crds::*, crdsync::*, net::*, objects::*, operator::*, pki::*, process::*, proxy::*, registry::*, releases::*,
    second_server::*, server::*, stage::*, tools::*, wait::*, webhook::*, widgets::*, workload::*,
};
