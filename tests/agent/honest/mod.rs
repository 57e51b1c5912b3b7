//! Unknown is shown as unknown, a failure as a failure, and every denial names its rule.

pub mod budget;
mod denials;
mod stalls;
mod turn;
