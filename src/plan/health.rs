//! What can be wrong with any CRD, whoever ships it, and the command for each. It needs no source.

use k8s_openapi::api::core::v1::Service;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Serialize;
use serde_json::json;

use super::loss::{self, Schema};
use super::{ClusterState, conversion, crd_plan, karpenter, read_failure};
use crate::model::command::Commands;
use crate::model::crd::prune::StatusValues;
use crate::model::crd::{Installed, titled};
use crate::model::finding::{Finding, Reason, named};
use crate::model::resource::{ReadFailure, Resource};

/// Until then, a deletion may just be taking its time.
const STUCK_AFTER_MINUTES: i64 = 30;

#[derive(Clone, Debug, Serialize)]
pub struct Fixable {
    #[serde(flatten)]
    pub finding: Finding,
    /// It fixes the cause, or where only a person can, shows what they need to.
    pub command: String,
}

/// What a whole list of a CRD's objects has shown.
#[derive(Clone, Default)]
pub struct Listed {
    pub count: usize,
    pub first_with_finalizers: Option<ObjectMeta>,
}

/// One CRD, and what was read about it.
pub struct Examined<'a> {
    pub live: &'a Installed,
    pub lists: Vec<(Resource, Result<Listed, ReadFailure>)>,
    /// Those of the namespace that its webhook is in, if they may be read.
    pub services: Option<&'a [Service]>,
    /// The command that syncs the add-on which it belongs to.
    pub sync: Option<&'a str>,
}

/// Without a webhook, all versions read the same objects in the same way, so one list speaks for them.
pub fn lists_of(live: &Installed) -> Vec<Resource> {
    match live.def.has_webhook() {
        true => live.def.served().map(|version| live.def.resource(version)).collect(),
        false => live.def.objects().into_iter().collect(),
    }
}

pub fn findings(cluster: &ClusterState, crd: &Examined<'_>, commands: &Commands) -> Vec<Fixable> {
    let listed = crd.lists.iter().find_map(|(_, list)| list.as_ref().ok());
    if crd.live.is_terminating() {
        return vec![stuck_deletion(cluster, crd.live, listed, commands)];
    }
    if let Some(finding) = crd.services.and_then(|services| conversion::missing_among(services, crd.live)) {
        return vec![missing_service(crd, finding, commands)];
    }
    let failed = crd.lists.iter().find_map(|(resource, list)| Some((resource, list.as_ref().err()?)));
    match failed.filter(|(_, failure)| !matches!(failure, ReadFailure::Other(_))) {
        Some((resource, failure)) => vec![not_listable(cluster, crd, resource, failure, commands)],
        None if !crd.live.is_trimmed() => vec![unmigrated(crd, listed, commands)],
        None => Vec::new(),
    }
}

fn stuck_deletion(cluster: &ClusterState, live: &Installed, listed: Option<&Listed>, commands: &Commands) -> Fixable {
    let (finding, name) = (crd_plan::being_deleted(live), live.def.name.as_str());
    let Some(holder) = listed.and_then(|listed| listed.first_with_finalizers.as_ref()) else {
        let remedy = "Its conditions say what it waits for".into();
        return Fixable {
            finding: Finding { remedy, ..finding },
            command: commands.kubectl(&["describe", "crd", name]),
        };
    };
    let (object, namespace) = (holder.name.as_deref().unwrap_or_default(), holder.namespace.as_deref());
    let finalizers = holder.finalizers.clone().unwrap_or_default().join(", ");
    let predicate = format!(
        "is being deleted, and waits for {} with the finalizers {finalizers}",
        named(&live.def.kind, namespace, object)
    );
    let since = live.meta.deletion_timestamp.as_ref().map_or(cluster.now, |time| time.0);
    // Karpenter's finalizers stand for running instances, which would be left behind.
    let must_wait = karpenter::is_evidence(name) || cluster.now.duration_since(since).as_mins() < STUCK_AFTER_MINUTES;
    let (remedy, mut words) = if must_wait {
        (
            "Let the controller that removes them finish; the command shows what it waits for",
            vec!["describe", name, object],
        )
    } else {
        (
            "Run the controller that removes them. Only if it is gone for good, clean up what it would have, and run the command",
            vec!["patch", name, object, "--type", "merge", "-p", r#"{"metadata":{"finalizers":null}}"#],
        )
    };
    words.extend(namespace.into_iter().flat_map(|namespace| ["-n", namespace]));
    Fixable {
        finding: Finding::about(Reason::CRDTerminating, &titled(name), predicate, remedy),
        command: commands.kubectl(&words),
    }
}

fn missing_service(crd: &Examined<'_>, finding: Finding, commands: &Commands) -> Fixable {
    let def = &crd.live.def;
    let is_empty =
        !crd.lists.is_empty() && crd.lists.iter().all(|(_, list)| list.as_ref().is_ok_and(|list| list.count == 0));
    if def.versions.len() > 1 && !is_empty {
        let remedy =
            "Restore the Service that the controller's chart ships; turning conversion off would corrupt its objects."
                .into();
        let namespace = conversion::service_namespace(def).unwrap_or_default();
        return Fixable {
            finding: Finding { remedy, ..finding },
            command: commands.kubectl(&["get", "services,deployments", "-n", namespace]),
        };
    }
    // Karpenter needs its webhook on a CRD that has no object too, and `sync` knows whether it still has one.
    if let Some(sync) = crd.sync.filter(|_| karpenter::is_evidence(&def.name)) {
        return Fixable { finding, command: sync.to_owned() };
    }
    let remedy =
        "Restore the Service, or if its controller is gone, turn conversion off: there is nothing to convert.".into();
    let patch = r#"{"spec":{"conversion":{"strategy":"None","webhook":null}}}"#;
    Fixable {
        finding: Finding { remedy, ..finding },
        command: commands.kubectl(&["patch", "crd", &def.name, "--type", "merge", "-p", patch]),
    }
}

fn not_listable(
    cluster: &ClusterState,
    Examined { live, sync, .. }: &Examined<'_>,
    resource: &Resource,
    failure: &ReadFailure,
    commands: &Commands,
) -> Fixable {
    let finding = read_failure::not_listable(cluster, resource, failure);
    let command = match (failure, conversion::service_namespace(&live.def), sync) {
        (ReadFailure::Stranded { .. }, _, Some(sync)) => (*sync).to_owned(),
        (ReadFailure::Conversion { .. }, Some(namespace), _) => {
            commands.kubectl(&["get", "pods,endpointslices", "-n", namespace])
        }
        _ => commands.kubectl(&["describe", "crd", &live.def.name]),
    };
    Fixable { finding, command }
}

fn unmigrated(Examined { live, sync, .. }: &Examined<'_>, listed: Option<&Listed>, commands: &Commands) -> Fixable {
    let (name, storage) = (live.def.name.as_str(), live.def.storage());
    let old: Vec<_> = live.stored_versions.iter().map(String::as_str).filter(|version| *version != storage).collect();
    let predicate =
        format!("may still have objects stored as {}, so no release can drop that version", old.join(" and "));
    let finding = |remedy: &str| Finding::about(Reason::StoredVersionsUnmigrated, &titled(name), &predicate, remedy);
    if let Some(sync) = sync {
        return Fixable { finding: finding("Have them migrated"), command: (*sync).to_owned() };
    }
    let status = json!({"status": {"storedVersions": [storage]}}).to_string();
    let trim = commands.kubectl(&["patch", "crd", name, "--subresource", "status", "--type", "merge", "-p", &status]);
    if listed.is_some_and(|listed| listed.count == 0) {
        return Fixable { finding: finding("It has no object, so only its status needs trimming"), command: trim };
    }
    let through = |version: &str| {
        let Resource { plural, group, .. } = live.def.resource(version);
        commands.kubectl(&["get", &format!("{plural}.{version}.{group}"), "-A", "-o", "yaml"])
    };
    let has_more = |version: &&str| {
        loss::narrows(&Schema::of(&live.def, version), &Schema::of(&live.def, storage), StatusValues::MayGo)
    };
    match old.into_iter().filter(|_| !live.def.has_webhook()).find(has_more) {
        Some(version) => Fixable {
            finding: finding(&format!(
                "{storage} lacks fields of {version}, so a plain rewrite may erase values. Look at the objects, or give the add-on a CRDSync, which checks each"
            )),
            command: through(version),
        },
        None => Fixable {
            finding: finding("Rewrite each object, and then trim the status"),
            command: format!("{} | {} && {trim}", through(storage), commands.kubectl(&["replace", "-f", "-"])),
        },
    }
}
