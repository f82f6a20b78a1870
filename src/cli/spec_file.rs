//! Reads the CRDSync that `-f` names, as strictly as the API server would.

use std::path::Path;

use serde_json::Value;

use crate::model::api::{self, CRDSync};
use crate::model::crd::entries;
use crate::model::crd::path::Step;
use crate::model::crd::prune::{Narrowing, StatusValues};
use crate::model::crd::validate::Checker;
use crate::model::finding::{Finding, Reason, Result};
use crate::model::yaml;

pub fn read(path: &Path, default_source: Option<&str>) -> Result<CRDSync> {
    let (name, bytes) = super::input::read(path, yaml::MAX_FILE_BYTES, "-f")?;
    parse(&name, &bytes, default_source)
}

fn parse(name: &str, bytes: &[u8], default_source: Option<&str>) -> Result<CRDSync> {
    let wrong = |cause: String, remedy: &str| Finding::about(Reason::InvalidSpec, name, cause, remedy);
    let mut documents = yaml::documents(bytes).map_err(|error| wrong(error.cause, error.remedy))?;
    let kinds: Value = documents.iter().map(|document| document["kind"].clone()).collect();
    documents.retain(|document| document["kind"] == "CRDSync");
    let [document] = documents.as_mut_slice() else {
        return Err(wrong(
            format!("holds documents of the kinds {kinds}"),
            "Give a file with exactly one of kind CRDSync",
        ));
    };
    let expected = <CRDSync as kube::Resource>::api_version(&());
    if document["apiVersion"] != *expected {
        return Err(wrong(format!("has the apiVersion {}", document["apiVersion"]), &format!("Use {expected}")));
    }
    if document["spec"]["version"].is_number() {
        let remedy = "Give all three numbers, as in version: 1.10.0";
        return Err(wrong(
            "has a spec.version that YAML reads as a number, so that 1.10 would mean 1.1".into(),
            remedy,
        ));
    }
    drop_nulls(document);
    document.as_object_mut().map(|fields| fields.remove("status"));
    if document["spec"].is_null() {
        document["spec"] = serde_json::json!({});
    }
    // On the command line, --source can only be meant for this one sync, whichever add-on it is for.
    let source = &document["spec"]["source"];
    if let Some(url) = default_source.filter(|_| {
        document["spec"].is_object()
            && (source.is_null() || (source.is_object() && source["url"].is_null() && source["helmRelease"].is_null()))
    }) {
        document["spec"]["source"]["url"] = url.into();
    }

    let schema = api::definition()["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take();
    let anything = serde_json::json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let unknown =
        Narrowing::between(anything, schema.clone(), StatusValues::Count).map(|unknown| unknown.losses(document));
    if let Some(unknown) = unknown.unwrap_or_default().first() {
        let parent = unknown.0[..unknown.0.len() - 1].iter().fold(&schema, |schema, step| match step {
            Step::Key(key) => &schema["properties"][key],
            Step::Index(_) | Step::Item => &schema["items"],
        });
        let known: Vec<_> = entries(&parent["properties"]).map(|(key, _)| key.as_str()).collect();
        return Err(wrong(
            format!("has the unknown field {unknown}"),
            &format!("The fields there are: {}", known.join(", ")),
        ));
    }
    let sync = serde_path_to_error::deserialize(&*document)
        .map_err(|error| wrong(format!("is wrong at {error}"), "Correct that field"))?;
    match Checker::new(schema).violations(document).first() {
        Some(violation) => {
            Err(wrong(format!("is wrong at {}: {}", violation.path, violation.rule), "Correct that field"))
        }
        None => Ok(sync),
    }
}

/// A key with nothing after it is as good as absent.
fn drop_nulls(value: &mut Value) {
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(drop_nulls);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spec(text: &str) -> Result<api::Spec, String> {
        let file =
            format!("apiVersion: karpenter-crd-operator.dev/v1alpha1\nkind: CRDSync\nmetadata: {{name: a}}\n{text}");
        parse("a.yaml", file.as_bytes(), None).map(|sync| sync.spec).map_err(|finding| finding.to_string())
    }

    #[test]
    fn an_empty_spec_may_be_written_in_any_way() {
        for text in ["", "spec:", "spec: {}", "spec:\n  groups:\n  helm:\nstatus: {old: 1}"] {
            assert_eq!(spec(text), Ok(api::Spec::default()), "{text}");
        }
    }

    #[test]
    fn mistakes_name_the_file_and_the_field() {
        for (text, expected) in [
            (
                "spec: {downgarde: Never}",
                "unknown field spec.downgarde. The fields there are: acceptLoss, deployment, downgrade,",
            ),
            (
                "spec: {source: {uri: a}}",
                "unknown field spec.source.uri. The fields there are: chart, helmRelease, pullSecret, url",
            ),
            ("sepc: {}", "unknown field sepc"),
            ("spec: {version: 1.10}", "reads as a number"),
            ("spec: {version: '1.10'}", "spec.version: must be a full version"),
            (
                "spec: {downgrade: Always}",
                "spec.downgrade: unknown variant `Always`, expected `Never` or `WhenLossless`",
            ),
            ("spec: {groups: a.example}", "spec.groups: invalid type"),
            ("spec: {deployment: {name: 'a,b=c'}}", "spec.deployment.name: must satisfy pattern"),
            ("spec: {groups: [a.example]}", "needs spec.deployment.name and spec.source.url"),
            ("spec: {source: {url: 'https://a.example', chart: web}}", "needs spec.deployment.namespace and"),
            ("spec: {source: {helmRelease: {namespace: a, name: b}}}", "helmRelease needs spec.groups"),
            ("spec: {source: {url: 'https://a.example'}}", "or with chart, that of a chart repository"),
        ] {
            let message = spec(text).unwrap_err();
            assert!(message.starts_with("a.yaml ") && message.contains(expected), "{message}");
        }
    }
}
