//! The built program, driven from outside by a scripted model. Every secret is made up and every
//! listener is ours. Each folder holds the tests of one promise.

#![allow(clippy::disallowed_methods, reason = "tests set up files and processes")]

pub mod harness;

mod honest;
mod kernel_enforces;
mod one_gate;
mod one_history;
mod person_grants;
mod persons_work;
mod product;
mod recorded_first;
mod same_result;
mod untrusted_text;
