//! A second kube-apiserver on a cluster's etcd, which can fall behind the first.

use std::{ops::Deref, sync::Mutex};

use super::{ADMIN, Api, Cluster, Daemon, etcd_relay::EtcdRelay, eventually, free_port, text};

/// Dereferences to an administrator's [`Api`] that talks to this server alone. [`Cluster::audit`] does not see it.
pub struct SecondServer {
    pub url: String,
    api: Api,
    first: Api,
    process: Mutex<Daemon>,
    relay: EtcdRelay,
}

impl Deref for SecondServer {
    type Target = Api;
    fn deref(&self) -> &Api {
        &self.api
    }
}

impl SecondServer {
    pub fn start(cluster: &Cluster) -> Self {
        let (relay, port) = (EtcdRelay::start(&cluster.etcd_url), free_port());
        let url = format!("https://127.0.0.1:{port}");
        let api = Api::new(&url, &cluster.identity.ca, ADMIN);
        let flags = [
            format!("--secure-port={port}"),
            format!("--etcd-servers={}", relay.url),
            format!("--audit-log-path={}", cluster.fresh_path("audit.log").display()),
        ];
        let process = Mutex::new(cluster.spawn_api_server(&api, &flags, "second-kube-apiserver.log"));
        Self { url, api, first: Api::clone(cluster), process, relay }
    }

    /// From now on it hears of no change to a CRD. It goes on serving objects by the CRDs that it knows.
    pub fn lag(&self) {
        self.catch_up();
        self.relay.hold();
    }

    /// Ends the lag, and waits until the server has heard of every change so far.
    pub fn catch_up(&self) {
        self.relay.release();
        eventually("the second API server knows every CRD", || !self.is_behind());
    }

    /// Whether the cache that its handlers follow lacks a change to a CRD's spec.
    pub fn is_behind(&self) -> bool {
        let specs = |api: &Api, query: &str| {
            let all = api.try_list_metadata(&format!("{}{query}", super::CRDS)).ok()?;
            let mut specs: Vec<_> =
                all.iter().map(|crd| format!("{} {}", text(&crd["uid"]), crd["generation"])).collect();
            specs.sort();
            Some(specs)
        };
        specs(&self.first, "").is_none_or(|current| specs(&self.api, "?resourceVersion=0") != Some(current))
    }

    /// Stops the process. It still takes connections, and answers none.
    pub fn pause(&self) {
        self.process.lock().unwrap().signal("STOP");
    }

    pub fn resume(&self) {
        self.process.lock().unwrap().signal("CONT");
    }
}
