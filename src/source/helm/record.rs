//! Unpacks one revision of a Helm release: base64 of gzip of JSON, in a Secret.
//!
//! The release's values and its rendered manifest may be secret. Neither is kept, and no message quotes the record.

use std::borrow::Cow;
use std::io::Read as _;
use std::path::Path;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt as _;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::model::api::{HelmReleaseRef, WorkloadKind};
use crate::model::crd;
use crate::model::finding::named;
use crate::model::helm::HelmRecord;
use crate::model::version;
use crate::source::file::{File, Role, role};
use crate::source::{Result, SourceError};

/// Room for the largest `crds/` that a release may have, in base64. Real records unpack to 6 MiB at most.
const MAX_UNPACKED_BYTES: usize = 24 << 20;

#[derive(Deserialize)]
struct Stored<'a> {
    namespace: Option<String>,
    #[serde(borrow)]
    chart: Chart<'a>,
    manifest: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Chart<'a> {
    metadata: Metadata,
    #[serde(borrow)]
    files: Option<Vec<ChartFile<'a>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    name: String,
    version: String,
    app_version: Option<String>,
    dependencies: Option<Vec<Dependency>>,
}

#[derive(Deserialize)]
struct Dependency {
    name: String,
}

#[derive(Deserialize)]
struct ChartFile<'a> {
    name: String,
    #[serde(borrow)]
    data: Option<Base64<'a>>,
}

/// Serde borrows a `Cow` only where it is a field's own type.
#[derive(Deserialize)]
struct Base64<'a>(#[serde(borrow)] Cow<'a, str>);

/// The record, and the files of its chart's `crds/`.
pub fn unpack(release: HelmReleaseRef, secret: &Secret) -> Result<(HelmRecord, Vec<File>)> {
    let title = named("Secret", Some(&release.namespace), &secret.name_any());
    let damaged = |cause: &str| {
        let remedy = "Run `helm upgrade` or `helm rollback`, which writes a new one, or use the chart as the source";
        SourceError::invalid(&title, format!("is no whole record of a Helm release: {cause}"), remedy)
    };
    let encoded =
        secret.data.as_ref().and_then(|data| data.get("release")).ok_or_else(|| damaged("it has no key release"))?;
    let gzipped = STANDARD.decode(&encoded.0).map_err(|_| damaged("it is not base64"))?;
    let mut json = Vec::new();
    let mut unpacked = flate2::read::GzDecoder::new(gzipped.as_slice()).take(MAX_UNPACKED_BYTES as u64 + 1);
    unpacked.read_to_end(&mut json).map_err(|_| damaged("it does not unpack"))?;
    if json.len() > MAX_UNPACKED_BYTES {
        return Err(SourceError::too_large(format!("{title}, unpacked,"), MAX_UNPACKED_BYTES));
    }
    let Stored { namespace, chart: Chart { metadata, files }, manifest } =
        serde_json::from_slice(&json).map_err(|_| damaged("it holds no chart"))?;
    let version = version::of_chart(&metadata.version).ok_or_else(|| damaged("its chart has no full version"))?;

    let mut crd_files = Vec::new();
    for ChartFile { name, data } in files.into_iter().flatten().filter(|file| role(Path::new(&file.name)) == Role::Crds)
    {
        let bytes =
            STANDARD.decode(data.as_ref().map_or("", |data| &data.0)).map_err(|_| damaged("a file is not base64"))?;
        crd_files.push(File { name: format!("{name} in {title}"), bytes });
    }
    let renders = |kind: &str| manifest.is_some_and(|text| text.get().contains(&format!("\\nkind: {kind}")));
    let record = HelmRecord {
        target_namespace: namespace.filter(|name| !name.is_empty()).unwrap_or_else(|| release.namespace.clone()),
        release,
        is_deployed: secret.labels().get("status").is_some_and(|status| status == "deployed"),
        repeats_version: false,
        has_workloads: WorkloadKind::ALL.iter().any(|kind| renders(&kind.to_string())),
        chart: metadata.name,
        version,
        app_version: metadata.app_version.as_deref().and_then(version::of_tag),
        subcharts: metadata.dependencies.into_iter().flatten().map(|dependency| dependency.name).collect(),
        has_crds_folder: !crd_files.is_empty(),
        has_crds_in_templates: renders(crd::KIND),
    };
    Ok((record, crd_files))
}
