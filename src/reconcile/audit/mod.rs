//! `audit` of one cluster: a row for each add-on, and what is wrong with any CRD. It only reads.

mod add_ons;
mod crds;

use std::cell::RefCell;
use std::time::Duration;

use self::add_ons::Releases;
use super::Settings;
use crate::cluster::Cluster;
use crate::model::api::Spec;
use crate::model::command::Commands;
use crate::model::finding::{Finding, Result, add_new};
use crate::model::version::Version;
use crate::observe::{survey, syncs};
use crate::plan::depends_on;
use crate::report::audit::ClusterAudit;

pub struct Auditor<'a> {
    pub cluster: Cluster,
    pub settings: &'a Settings,
    /// The release that Karpenter might move to.
    pub to: Option<&'a Version>,
    pub commands: Commands,
    /// How long an add-on may take, so that a silent source leaves time for the rest.
    pub patience: Duration,
    /// It is filled in as the work goes, so that what was found is kept if time runs out.
    pub result: &'a RefCell<ClusterAudit>,
}

impl Auditor<'_> {
    pub async fn run(&self) -> Result<()> {
        let (releases, syncs) = tokio::join!(Releases::read(self), syncs::list(&self.cluster));
        let syncs = syncs.unwrap_or_else(|cause| self.leave_out("CRDSyncs", cause));
        let specs: Vec<_> = syncs.iter().map(|sync| (sync.spec().unwrap_or_default(), sync.status())).collect();
        let is_of_an_add_on = |crd: &str| {
            releases.ships(crd)
                || depends_on(&Spec::default(), &Default::default(), crd)
                || specs.iter().any(|(spec, status)| depends_on(spec, status, crd))
        };
        let survey = survey::crds(&self.cluster, is_of_an_add_on).await?;
        let sync_commands = self.judge_add_ons(&survey, &releases, &syncs).await;
        self.examine_crds(&survey, &sync_commands).await;
        Ok(())
    }

    /// Notes that a part of the answer is missing, and stands in for it with nothing.
    fn leave_out<T: Default>(&self, what: &str, cause: Finding) -> T {
        let gap = Finding::new(cause.reason, format!("{what} are left out. {}", cause.message), cause.remedy);
        add_new(&mut self.result.borrow_mut().left_out, [gap]);
        T::default()
    }
}
