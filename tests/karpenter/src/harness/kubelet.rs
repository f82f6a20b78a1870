//! Runs a process for each of Karpenter's Pods, and reports in the Pod's status whether it is ready.

use std::{
    collections::{BTreeSet, HashSet},
    path::PathBuf,
    sync::{
        Arc, Mutex, MutexGuard,
        mpsc::{self, RecvTimeoutError},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use reqwest::blocking::Client;
use support::*;

use super::{NAMESPACE, container::Container, kube_proxy::KubeProxy};

pub struct Kubelet {
    state: Arc<Mutex<State>>,
    worker: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

pub struct State {
    /// Those of Pods that are gone stay here, for their logs.
    pub containers: Vec<Container>,
    /// The versions whose image cannot be pulled.
    pub unpullable: HashSet<String>,
    api: Api,
    probes: Client,
    proxy: KubeProxy,
    folder: PathBuf,
    kubeconfig: PathBuf,
}

impl Kubelet {
    /// `kubeconfig` is the one that the Pods get.
    pub fn start(cluster: &Cluster, kubeconfig: PathBuf) -> Self {
        let state = Arc::new(Mutex::new(State {
            containers: Vec::new(),
            unpullable: HashSet::new(),
            api: Api::clone(cluster),
            probes: http_client(None),
            proxy: KubeProxy::default(),
            folder: cluster.folder().into(),
            kubeconfig,
        }));
        let (stop, stopped) = mpsc::channel();
        let shared = state.clone();
        let worker = thread::spawn(move || {
            while stopped.recv_timeout(Duration::from_millis(250)) == Err(RecvTimeoutError::Timeout) {
                // A Pod that has just gone, or an absent API server, is dealt with in the next round.
                let _ = shared.lock().unwrap().sync();
            }
        });
        Self { state, worker: Some((stop, worker)) }
    }

    #[track_caller]
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("the kubelet has not failed")
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        if let Some((stop, worker)) = self.worker.take() {
            drop(stop);
            let _ = worker.join();
        }
    }
}

impl State {
    pub fn running_versions(&mut self) -> Vec<String> {
        let mut versions = BTreeSet::new();
        for container in &mut self.containers {
            if container.is_running() {
                versions.insert(container.version.clone());
            }
        }
        versions.into_iter().collect()
    }

    fn sync(&mut self) -> Result<(), Refusal> {
        let path = format!("/api/v1/namespaces/{NAMESPACE}/pods");
        let list = self.api.try_get(&format!("{path}?labelSelector=app.kubernetes.io/name=karpenter"))?;
        let pods = items(&list["items"]);
        for pod in pods {
            if !self.containers.iter().any(|container| container.pod_name == name_of(pod)) {
                self.containers.push(Container::new(pod, &self.folder, &self.kubeconfig));
            }
        }

        for container in &mut self.containers {
            // These Pods are bound to no node, so a deleted one is gone at once.
            let Some(pod) = pods.iter().find(|pod| name_of(pod) == container.pod_name) else {
                container.stop();
                continue;
            };
            if container.starts == 0 && self.unpullable.contains(&container.version) {
                continue;
            }
            container.keep_running(&self.probes);
            let status = running_pod_status(container.ready);
            if pod["status"]["conditions"][0]["status"] != status["conditions"][0]["status"] {
                self.api.try_patch(&format!("{path}/{}/status", container.pod_name), &json!({"status": status}))?;
            }
        }

        let ready = self.containers.iter().filter(|container| container.ready);
        self.proxy.sync(&self.api, ready.filter_map(|container| container.webhook_port).collect())
    }
}

fn running_pod_status(ready: bool) -> Value {
    json!({"phase": "Running", "conditions": [{"type": "Ready", "status": if ready { "True" } else { "False" }}]})
}
