//! What no security promise covers: a day's work, connecting, settings, the manual and what is shipped.

mod connecting;
mod days_work;
mod effort;
mod keep_warm;
mod manual;
mod release;
mod setup;
