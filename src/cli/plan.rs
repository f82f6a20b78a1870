//! `plan`: one look at the cluster or at two releases, in the form that was asked for.

use tracing::Instrument as _;

use super::args::{Plan, PlanFormat};
use super::output::{complain, say, say_json};
use super::{input, request};
use crate::model::api::DEFAULT_SYNC;
use crate::model::finding::Result;
use crate::reconcile::offline;
use crate::report::summary::{Summary, Verdict};
use crate::report::text::{self, Detail};
use crate::report::{Outcome, markdown};

pub async fn plan(args: &Plan) -> u8 {
    let (name, outcome) =
        preview(args).await.unwrap_or_else(|problem| (DEFAULT_SYNC.into(), Outcome::unobserved(problem)));
    let mut summary = Summary::new(&name, &outcome);
    if args.strict {
        summary.block_on_warnings();
    }
    let detail = if args.verbose { Detail::Verbose } else { Detail::AtAGlance };
    match args.output {
        PlanFormat::Text => say(&text::plan(&summary, detail)),
        PlanFormat::Json => say_json(&summary),
        PlanFormat::Markdown => say(&markdown::plan(&summary, detail)),
    }
    if let Some(error) = summary.blockers.first().filter(|_| summary.outcome == Verdict::Failed) {
        complain(&text::finding(error));
    }
    summary.exit_status()
}

/// The sync's name, and what `sync` would do.
async fn preview(Plan { once, from, objects, .. }: &Plan) -> Result<(String, Outcome)> {
    let manifests = input::manifests(objects)?;
    let (name, mut outcome) = match from {
        Some(from) => {
            let (name, spec, settings) = request::prepare_offline(once)?;
            (name, offline::preview(spec, from, &manifests.objects, &settings.source).await?)
        }
        None => {
            let (reconciler, request, unread) = request::prepare(once).await?;
            let span = tracing::info_span!("plan", sync = reconciler.name);
            let mut outcome = reconciler.preview(&request).instrument(span).await;
            outcome.warnings.extend(unread);
            // Whoever names a release on the command line may want no operator.
            if once.release.is_none() {
                outcome.warnings.extend(reconciler.operators_missing_rights(&request.spec, &outcome).await);
            }
            (reconciler.name, outcome)
        }
    };
    if !objects.is_empty() {
        outcome.check_manifests(&manifests);
    }
    Ok((name, outcome))
}
