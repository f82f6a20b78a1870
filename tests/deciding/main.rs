//! What the operator decides, and what it says of it: whose a CRD is, whether it is older or newer, and when to act.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod vocabulary;

mod alerts;
mod api_versions;
mod crdsync;
mod dry_runs;
mod earlier_operator;
mod failed_upgrades;
mod look_alikes;
mod older_or_newer;
mod ownership;
mod readiness;
mod upgrade_guard;
