//! A stand-in for Karpenter's conversion webhook, for the tests that should need no Go.

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{
        Mutex,
        mpsc::{self, RecvTimeoutError},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{
    Api, CRDS, Identity, NODEPOOLS, Refusal, Request, Response, Server, Workload, convert_in_pool, crd_path, items,
    name_of, node_pool_of, objects_path, path_of, text, to_base64,
};

/// Serves at the ClusterIP of the workload's Service. Like Karpenter, it puts its CA and path into every
/// CRD that names that Service, by an Update as the field manager `karpenter`.
pub struct Webhook {
    api: Api,
    service: Value,
    address: SocketAddr,
    identity: Identity,
    server: Option<Server>,
    injector: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Webhook {
    /// The workload's Service must exist.
    pub fn start(api: &Api, workload: &Workload) -> Self {
        let service = api.get(&path_of(&workload.service));
        let port = workload.webhook_port().expect("the workload serves a webhook");
        let address = SocketAddr::new(text(&service["spec"]["clusterIP"]).parse().unwrap(), port);
        let identity = Identity::for_hosts(&[&format!("{}.{}.svc", name_of(&service), workload.namespace())]);
        let mut webhook = Self { api: api.clone(), service, address, identity, server: None, injector: None };
        webhook.resume();
        webhook
    }

    /// What `caBundle` holds once it is injected.
    pub fn ca_bundle(&self) -> String {
        to_base64(&self.identity.ca)
    }

    /// As if the controller's pods were gone.
    pub fn stop(&mut self) {
        self.stop_injecting();
        self.server = None;
    }

    /// Goes on converting, but would not mend a `caBundle` that someone drops.
    pub fn stop_injecting(&mut self) {
        if let Some((stop, injector)) = self.injector.take() {
            drop(stop);
            let _ = injector.join();
        }
    }

    pub fn resume(&mut self) {
        self.stop();
        let pools = NodePools { api: self.api.clone(), recent: Mutex::default() };
        self.server =
            Some(Server::start_at(self.address, Some(&self.identity), move |request| review(request, &pools)));
        let (api, service, ca) = (self.api.clone(), self.service["metadata"].clone(), self.ca_bundle());
        let (stop, stopped) = mpsc::channel();
        let injector = thread::spawn(move || {
            let mut seen = HashMap::new();
            while stopped.recv_timeout(Duration::from_millis(150)) == Err(RecvTimeoutError::Timeout) {
                // A conflict or an absent API server is simply met again in the next round.
                let _ = inject(&api, &service, &ca, &mut seen);
            }
        });
        self.injector = Some((stop, injector));
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Karpenter reads NodePools from a cache, so converting many NodeClaims costs few requests.
struct NodePools {
    api: Api,
    recent: Mutex<HashMap<String, (Instant, Option<Value>)>>,
}

impl NodePools {
    fn get(&self, name: &str) -> Result<Option<Value>, Refusal> {
        let mut recent = self.recent.lock().unwrap();
        if let Some((read, pool)) = recent.get(name)
            && read.elapsed() < Duration::from_secs(1)
        {
            return Ok(pool.clone());
        }
        let pool = match self.api.try_get(&format!("{}/{name}", objects_path(NODEPOOLS, "v1"))) {
            Err(Refusal { code: 404, .. }) => None,
            answer => Some(answer?),
        };
        recent.insert(name.into(), (Instant::now(), pool.clone()));
        Ok(pool)
    }
}

fn convert(object: &Value, api_version: &str, pools: &NodePools) -> Result<Value, Refusal> {
    let needs_pool = object["kind"] == "NodeClaim" && api_version.ends_with("/v1") && !node_pool_of(object).is_empty();
    let pool = if needs_pool { pools.get(node_pool_of(object))? } else { None };
    Ok(convert_in_pool(object.clone(), api_version, pool.as_ref()))
}

fn review(request: Request, pools: &NodePools) -> Response {
    let review: Value = serde_json::from_slice(&request.body).unwrap();
    let wanted = text(&review["request"]["desiredAPIVersion"]);
    if !request.target.starts_with("/conversion/") {
        return Response::new(404, "Karpenter converts only under the path that it injects");
    }
    let objects: Result<Vec<_>, _> =
        items(&review["request"]["objects"]).iter().map(|it| convert(it, wanted, pools)).collect();
    let mut response = match objects {
        Ok(objects) => json!({"result": {"status": "Success"}, "convertedObjects": objects}),
        Err(refusal) => json!({"result": {"status": "Failure", "message": format!("reading the NodePool: {refusal}")}}),
    };
    response["uid"] = review["request"]["uid"].clone();
    let answer = json!({"apiVersion": review["apiVersion"], "kind": "ConversionReview", "response": response});
    Response::new(200, answer.to_string()).header("content-type", "application/json")
}

/// `seen` maps each CRD to the resourceVersion at which it was last looked at.
fn inject(api: &Api, service: &Value, ca: &str, seen: &mut HashMap<String, Value>) -> Result<(), Refusal> {
    for metadata in api.try_list_metadata(CRDS)? {
        let name = text(&metadata["name"]);
        if seen.get(name) == Some(&metadata["resourceVersion"]) {
            continue;
        }
        let mut crd = api.try_get(&crd_path(name))?;
        let path = format!("/conversion/{}", text(&crd["spec"]["group"]));
        if let Some(config) = crd.pointer_mut("/spec/conversion/webhook/clientConfig")
            && ["name", "namespace"].iter().all(|field| config["service"][field] == service[field])
            && (config["caBundle"] != ca || config["service"]["path"] != path)
        {
            config["caBundle"] = ca.into();
            config["service"]["path"] = path.into();
            api.try_replace(&crd, "karpenter")?;
        }
        seen.insert(name.into(), metadata["resourceVersion"].clone());
    }
    Ok(())
}
