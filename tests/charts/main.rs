//! Any Helm add-on: followed by its chart's version, from a chart repository or from Helm's own record.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod following;
mod helm_records;
mod hooks;
mod repositories;
mod revisions;
mod rights;
mod widget_charts;
