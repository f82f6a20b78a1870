//! The part of an audit that looks at every CRD, with no source at all.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use futures::{StreamExt as _, stream};
use k8s_openapi::api::core::v1::Service;

use super::Auditor;
use crate::model::api::{Spec, Status};
use crate::model::crd::Installed;
use crate::model::finding::{Finding, Reason, counted};
use crate::model::resource::{ReadFailure, Resource};
use crate::observe::survey::{self, Survey};
use crate::plan::deployment::Choice;
use crate::plan::health::{self, Examined};
use crate::plan::{ClusterState, conversion, karpenter};

const LISTS_AT_ONCE: usize = 8;

impl Auditor<'_> {
    pub(super) async fn examine_crds(&self, survey: &Survey, sync_commands: &BTreeMap<String, String>) {
        let services = self.webhook_services(survey).await;
        let examine = async |outline: &Rc<Installed>| {
            let mut lists = Vec::new();
            for resource in health::lists_of(outline) {
                let list = survey::list_objects(&self.cluster, &resource).await;
                lists.push((resource, list));
            }
            let unread = lists.iter().find_map(|(_, list)| match list {
                Err(ReadFailure::Other(cause)) => Some(cause.clone()),
                _ => None,
            });
            let name = &outline.def.name;
            let crd = Examined {
                live: survey.whole.get(name).unwrap_or(outline),
                lists,
                services: conversion::service_namespace(&outline.def)
                    .and_then(|name| Some(services.get(name)?.as_slice())),
                sync: sync_commands.get(name).map(String::as_str),
            };
            let findings = health::findings(
                &ClusterState { now: self.cluster.now(), ..around(survey, outline) },
                &crd,
                &self.commands,
            );
            self.result.borrow_mut().findings.extend(findings);
            unread
        };
        let examined = stream::iter(&survey.outlines).map(examine).buffer_unordered(LISTS_AT_ONCE);
        let unread: Vec<Finding> = examined.filter_map(std::future::ready).collect().await;
        self.result.borrow_mut().findings.sort_by(|one, other| one.finding.object.cmp(&other.finding.object));
        if let Some(mut cause) = unread.first().cloned() {
            if cause.reason == Reason::Forbidden {
                cause.remedy = "Give the right to list every resource, if you want them checked".into();
            }
            self.leave_out::<()>(&format!("The objects of {}", counted(unread.len(), "CRD")), cause);
        }
    }

    /// By namespace, where they may be read.
    async fn webhook_services(&self, survey: &Survey) -> BTreeMap<String, Vec<Service>> {
        let namespaces: BTreeSet<_> =
            survey.outlines.iter().filter_map(|crd| conversion::service_namespace(&crd.def)).collect();
        let mut services = BTreeMap::new();
        for namespace in namespaces {
            match self.cluster.all(Resource::of::<Service>().list().within(Some(namespace))).await {
                Ok(listed) => services.extend([(namespace.to_owned(), listed)]),
                Err(error) => self.leave_out("Conversion Services", error.into()),
            }
        }
        services
    }
}

/// As much of the cluster as the remedies for one CRD depend on. Only Karpenter's have a history to draw on.
fn around(survey: &Survey, crd: &Rc<Installed>) -> ClusterState {
    let mut cluster = ClusterState::new(Spec::default(), Status::default(), Choice::none(), None);
    cluster.installed.insert(crd.def.name.clone(), crd.clone());
    if karpenter::is_evidence(&crd.def.name) {
        cluster.names = survey.outlines.iter().map(|crd| crd.def.name.clone()).collect();
    }
    cluster
}
