//! A command reaches what its permit names, and nothing else.

mod check;
mod containment;
mod jobs;
mod leaks;
pub mod network;
mod planting;
mod run;
mod secrets;
mod suite;
