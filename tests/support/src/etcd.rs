//! etcd, and reading what is really stored in it. The API server converts on every read, and so cannot show that.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Cluster, Daemon, free_port, http_client, isolated, items, kubernetes_tool, text, to_base64};

pub(super) fn start(folder: &Path) -> (Daemon, String) {
    let [url, peer] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
    let mut command = isolated(kubernetes_tool("etcd"), folder);
    command.arg("--data-dir").arg(folder.join("etcd"));
    command.args(["--listen-client-urls", &url, "--advertise-client-urls", &url]);
    command.args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer]);
    command.args(["--initial-cluster", &format!("default={peer}")]);
    // A lone member still waits for one election before it serves.
    command.args(["--heartbeat-interval=20", "--election-timeout=100"]);
    // As variables, because versions of etcd that lack these settings would refuse them as flags.
    command.env("ETCD_UNSAFE_NO_FSYNC", "true");
    if cfg!(target_arch = "aarch64") {
        command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
    }
    (Daemon::spawn(&mut command, folder.join("etcd.log"), 3), url)
}

impl Cluster {
    /// The objects of a CRD, such as `nodepools.karpenter.sh`, exactly as etcd holds them.
    pub fn stored(&self, crd: &str) -> Vec<Value> {
        let (plural, group) = crd.split_once('.').unwrap();
        let prefix = format!("/registry/{group}/{plural}");
        let (mut objects, mut from) = (Vec::new(), format!("{prefix}/").into_bytes());
        loop {
            // '0' is the character after '/'. An answer may hold 4 MB at most.
            let range = json!({"key": to_base64(&from), "range_end": to_base64(format!("{prefix}0")), "limit": 500});
            let response = http_client(None).post(format!("{}/v3/kv/range", self.etcd_url)).json(&range).send();
            let found: Value = response.unwrap().error_for_status().unwrap().json().unwrap();
            let decode = |field: &Value| BASE64_STANDARD.decode(text(field)).unwrap();
            for pair in items(&found["kvs"]) {
                objects.push(serde_json::from_slice(&decode(&pair["value"])).unwrap());
                from = [decode(&pair["key"]), vec![0]].concat();
            }
            if found["more"] != true {
                return objects;
            }
        }
    }

    /// How many objects of a CRD etcd holds in an API version, such as `v1beta1`.
    pub fn count_stored_as(&self, crd: &str, version: &str) -> usize {
        let suffix = format!("/{version}");
        self.stored(crd).iter().filter(|object| text(&object["apiVersion"]).ends_with(&suffix)).count()
    }
}
