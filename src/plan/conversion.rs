//! Decides a CRD's `spec.conversion`.

use serde_json::{Value, json};

use crate::model::api::OPERATOR;
use crate::model::crd::{Definition, Installed, managed_fields};
use crate::observe::{Converter, Snapshot};
use crate::profile::Endpoint;

type Path = &'static [&'static str];

const WHOLE: Path = &["spec", "conversion"];
const CA_BUNDLE: Path = &["spec", "conversion", "webhook", "clientConfig", "caBundle"];
const SERVICE_PATH: Path = &["spec", "conversion", "webhook", "clientConfig", "service", "path"];

#[derive(Clone, Debug)]
pub struct Conversion {
    pub value: Value,
    /// Parts that are as the installed CRD has them. Unless they are ours already, they stay with their field manager.
    pub provided: &'static [Path],
    /// Why a webhook that the release declares is not there.
    pub lacking: Option<Endpoint>,
}

/// `ahead` says that the installed CRD is of a newer release, and stays.
pub fn decide(snapshot: &Snapshot, def: &Definition, live: Option<&Installed>, ahead: bool) -> Conversion {
    let profile = snapshot.profile();
    let configured = live.filter(|live| live.def.has_webhook()).map(|live| &live.def.conversion);
    let as_it_is = |value: &Value, lacking| Conversion {
        value: value.clone(),
        provided: &[WHOLE, CA_BUNDLE, SERVICE_PATH],
        lacking,
    };
    let none = |lacking| Conversion { value: json!({"strategy": "None"}), provided: &[], lacking };
    let set_up_by_us = live.is_some_and(|live| managed_fields::has_applied(live, OPERATOR, WHOLE));
    if let Some(configured) = configured.filter(|_| profile.keeps_configured_webhook() && !set_up_by_us) {
        return as_it_is(configured, None);
    }
    // This controller cannot tell what a newer CRD needs, unless both convert.
    if let Some(live) = live.filter(|live| ahead && !(def.has_webhook() && live.def.served().count() > 1)) {
        // After a rollback, though, the webhook that we pointed it at is gone, and no object needs it.
        let dangles = configured.is_some() && !def.has_webhook() && live.applied().is_some_and(|(_, intact)| intact);
        if dangles && live.stored_versions == [def.storage()] {
            return none(Some(Endpoint::Off));
        }
        return as_it_is(&live.def.conversion, None);
    }
    if !def.has_webhook() {
        return none(None);
    }
    let mut value = def.conversion.clone();
    let declared = &def.conversion["webhook"]["clientConfig"]["service"];
    let endpoint = match (&snapshot.workload, snapshot.converter) {
        (Some(workload), Converter::AsDeployed | Converter::Assumed) => profile.endpoint(workload, declared),
        _ => Endpoint::Off,
    };
    match (endpoint, &snapshot.workload, configured) {
        (Endpoint::Service { name, port }, Some(workload), _) => {
            let service = &mut value["webhook"]["clientConfig"]["service"];
            (service["name"], service["namespace"], service["port"]) =
                (name.into(), workload.namespace.clone().into(), port.into());
        }
        _ if declared.is_null() || snapshot.converter == Converter::Assumed => {}
        // With no Deployment to look at, nothing says that the webhook has gone for good.
        (_, None, Some(configured)) => return as_it_is(configured, Some(Endpoint::Off)),
        (lacking, ..) => return none(Some(lacking)),
    }
    // The controller injects these two itself.
    let injected = configured.map_or(&Value::Null, |configured| &configured["webhook"]["clientConfig"]);
    if let Some(ca) = injected.get("caBundle") {
        value["webhook"]["clientConfig"]["caBundle"] = ca.clone();
    }
    if let Some(path) = injected["service"].get("path").filter(|_| !declared.is_null()) {
        value["webhook"]["clientConfig"]["service"]["path"] = path.clone();
    }
    Conversion { value, provided: if configured.is_some() { &[CA_BUNDLE, SERVICE_PATH] } else { &[] }, lacking: None }
}
