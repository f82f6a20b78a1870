//! The one named state of each CRD. It shows in the log, the status and `plan`.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum State {
    /// Someone else's, or outside `spec.groups`. It is left alone.
    NotOurs,
    /// Another CRDSync manages it.
    Claimed,
    /// It is being deleted, and is created again once it is gone.
    Terminating,
    Absent,
    /// It is the wanted release's, and nothing is left to do.
    Current,
    /// Its spec is right, and it lacks labels or annotations.
    Unlabelled,
    /// Its schemas are right, and its conversion webhook is not.
    WrongConversion,
    /// It is older than the wanted release's, or of no known release.
    Behind,
    /// Someone has edited it by hand.
    Edited,
    /// It is of a newer release, and stays.
    Ahead,
    /// It is of a newer release, and the controller cannot work with it.
    AheadIncompatible,
    /// It is of a newer release, and goes back to the wanted one's.
    RollingBack,
    /// The rest of the way would take something from pods that may still run.
    AwaitingController,
    /// It has the new API version, and keeps its storage version until the webhook has converted an object.
    AwaitingWebhook,
    /// The webhook has answered, so the storage version changes.
    SwitchingStorage,
    /// Its objects are rewritten in the storage version.
    Migrating,
    /// Kubernetes' own migrator is at work on it, and needs its spec to stay as it is.
    MigratingByKubernetes,
    /// Objects are stored in an API version that it no longer has.
    Stranded,
    /// The write that it needs broke a list and was taken back.
    WriteUndone,
}

impl State {
    pub fn is_ahead(self) -> bool {
        matches!(self, Self::Ahead | Self::AheadIncompatible)
    }
}

impl std::fmt::Display for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Debug::fmt(self, f)
    }
}
