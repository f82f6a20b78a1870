//! Decisions on plain values.

mod deletions;
mod deployments;
mod moves;
mod real_releases;
mod states;
mod steps;
mod world;
