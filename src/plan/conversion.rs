//! Decides a CRD's `spec.conversion`.

use k8s_openapi::api::core::v1::Service;
use serde_json::{Value, json};

use super::{Need, Origin, Snapshot, karpenter};
use crate::model::api::OPERATOR;
use crate::model::crd::{Definition, Installed, managed_fields, titled};
use crate::model::finding::{Finding, Reason};

type Path = &'static [&'static str];

const WHOLE: Path = &["spec", "conversion"];
const CA_BUNDLE: Path = &["spec", "conversion", "webhook", "clientConfig", "caBundle"];
const SERVICE_PATH: Path = &["spec", "conversion", "webhook", "clientConfig", "service", "path"];

/// Why a webhook that is wanted cannot be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lack {
    /// The pods serve it, and no Service leads to it.
    NoService,
    /// The pods serve none.
    Off,
}

/// The name and port of the Service that leads to a controller's webhook.
pub type Endpoint = Result<(String, i32), Lack>;

#[derive(Clone, Debug)]
pub struct Conversion {
    pub value: Value,
    /// Parts that are as the installed CRD has them. Unless they are ours already, they stay with their field manager.
    pub provided: &'static [Path],
    pub lack: Option<Lack>,
}

impl Conversion {
    pub fn as_installed(live: &Installed) -> Self {
        Self { value: live.def.conversion.clone(), provided: &[WHOLE, CA_BUNDLE, SERVICE_PATH], lack: None }
    }

    /// Every part is written, whoever has set it.
    pub fn exactly(value: Value) -> Self {
        Self { value, provided: &[], lack: None }
    }

    fn none() -> Self {
        Self::exactly(json!({"strategy": "None"}))
    }

    fn lacking(self, lack: Lack) -> Self {
        Self { lack: Some(lack), ..self }
    }

    pub fn is_webhook(&self) -> bool {
        self.value["strategy"] == "Webhook"
    }

    /// Whether it names a webhook that the controller serves.
    pub fn converts(&self) -> bool {
        self.is_webhook() && self.lack.is_none()
    }
}

/// Many add-ons patch their webhook in from outside `crds/`, so one that someone else has configured stays.
pub fn is_configured_by_others(snapshot: &Snapshot, live: &Installed) -> bool {
    !snapshot.is_karpenter() && live.def.has_webhook() && !managed_fields::has_applied(live, OPERATOR, WHOLE)
}

/// The conversion of a CRD that is to be the release's.
pub fn for_release(snapshot: &Snapshot, wanted: &Definition, live: Option<&Installed>) -> Result<Conversion, Need> {
    let configured = live.filter(|live| live.def.has_webhook());
    if let Some(live) = configured.filter(|live| is_configured_by_others(snapshot, live)) {
        return Ok(Conversion::as_installed(live));
    }
    if !wanted.has_webhook() {
        return Ok(Conversion::none());
    }
    let mut value = wanted.conversion.clone();
    let declared = &wanted.conversion["webhook"]["clientConfig"]["service"];
    if !declared.is_null() {
        let Some(workload) = snapshot.workload() else {
            return Ok(match configured {
                // With no Deployment to look at, only a missing Service says that the webhook has gone for good.
                Some(live) if missing_service(snapshot, live)?.is_none() => Conversion::as_installed(live),
                _ => Conversion::none(),
            }
            .lacking(Lack::Off));
        };
        let service = &mut value["webhook"]["clientConfig"]["service"];
        match (endpoint(snapshot, declared, configured)?, configured) {
            (Ok((name, port)), _) => {
                service["name"] = name.into();
                service["namespace"] = workload.namespace.clone().into();
                service["port"] = port.into();
            }
            // Turning it off would corrupt objects silently, while leaving it only fails requests.
            (Err(Lack::NoService), Some(live)) => return Ok(Conversion::as_installed(live).lacking(Lack::NoService)),
            (Err(lack), _) => return Ok(Conversion::none().lacking(lack)),
        }
    }
    let Some(live) = configured else { return Ok(Conversion::exactly(value)) };
    // The controller injects these two itself.
    let injected = &live.def.conversion["webhook"]["clientConfig"];
    if let Some(ca) = injected.get("caBundle") {
        value["webhook"]["clientConfig"]["caBundle"] = ca.clone();
    }
    if let Some(path) = injected["service"].get("path")
        && !declared.is_null()
    {
        value["webhook"]["clientConfig"]["service"]["path"] = path.clone();
    }
    Ok(Conversion { value, provided: &[CA_BUNDLE, SERVICE_PATH], lack: None })
}

/// The conversion of a newer CRD that stays. `own` is what the wanted release's CRD would get.
pub fn for_newer(snapshot: &Snapshot, wanted: &Definition, live: &Installed, own: Conversion) -> Conversion {
    // While the source fails, `wanted` is only the installed CRD again, and does not say what the controller uses.
    if snapshot.origin == Origin::Cluster || snapshot.controller_has_yet_to_move() || live.def.served().count() < 2 {
        return Conversion::as_installed(live);
    }
    if own.is_webhook() {
        return own;
    }
    // After a rollback the webhook that the CRD names is gone. It can go if the controller needs no conversion.
    let is_ours_to_change = wanted.has_webhook() || live.written_for().is_some();
    if live.def.has_webhook() && is_ours_to_change && live.def.storage() == wanted.storage() {
        return own.lacking(Lack::Off);
    }
    Conversion::as_installed(live)
}

fn endpoint(snapshot: &Snapshot, declared: &Value, configured: Option<&Installed>) -> Result<Endpoint, Need> {
    let Some(workload) = snapshot.workload() else { return Ok(Err(Lack::Off)) };
    // Another release may have a webhook port for admission alone.
    if let Some(running) = snapshot.running().filter(|running| *running != snapshot.target()) {
        let converts = snapshot.history().map_or(configured.is_some(), |history| history.converts(running));
        if !converts {
            return Ok(Err(Lack::Off));
        }
    }
    let ports = workload.service_ports(snapshot.services(&workload.namespace)?);
    if snapshot.is_karpenter() {
        return Ok(karpenter::webhook_endpoint(workload, &ports));
    }
    let on_declared_port = ports.iter().filter(|(_, port)| declared["port"] == port.port);
    let best = on_declared_port.min_by_key(|(name, _)| declared["name"] != *name);
    Ok(best.map(|(name, port)| ((*name).to_owned(), port.port)).ok_or(Lack::NoService))
}

/// The namespace of the Service that a CRD's webhook is behind.
pub fn service_namespace(def: &Definition) -> Option<&str> {
    def.conversion["webhook"]["clientConfig"]["service"]["namespace"].as_str()
}

/// Says so if the installed CRD names a Service or a port that does not exist.
pub fn missing_service(snapshot: &Snapshot, live: &Installed) -> Result<Option<Finding>, Need> {
    let Some(namespace) = service_namespace(&live.def) else { return Ok(None) };
    Ok(missing_among(snapshot.services(namespace)?, live))
}

/// The same, given the Services of the namespace that it names.
pub fn missing_among(services: &[Service], live: &Installed) -> Option<Finding> {
    let (namespace, named) =
        (service_namespace(&live.def)?, &live.def.conversion["webhook"]["clientConfig"]["service"]);
    let service = services.iter().find(|service| service.metadata.name.as_deref() == named["name"].as_str());
    let spec = service.and_then(|service| service.spec.as_ref());
    let has_port = spec.is_some_and(|spec| {
        spec.external_name.is_some() || spec.ports.iter().flatten().any(|port| named["port"] == port.port)
    });
    if has_port {
        return None;
    }
    let (name, port) = (named["name"].as_str().unwrap_or_default(), &named["port"]);
    let what = if service.is_some() { "has no such port" } else { "does not exist" };
    let predicate = format!("converts through port {port} of Service \"{namespace}/{name}\", which {what}");
    let remedy = "Restore the Service that the controller's chart ships";
    Some(Finding::about(Reason::WebhookServiceMissing, &titled(&live.def.name), predicate, remedy))
}

/// Whether two conversions lead to the same webhook, whatever has been injected into them.
pub fn is_same_webhook(one: &Value, other: &Value) -> bool {
    let address = ["/url", "/service/namespace", "/service/name", "/service/port"];
    let part = |conversion: &Value, pointer| conversion["webhook"]["clientConfig"].pointer(pointer).cloned();
    address.into_iter().all(|pointer| part(one, pointer) == part(other, pointer))
}
