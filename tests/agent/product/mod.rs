//! What no security promise covers: connecting, settings, the manual and what is shipped.

mod connecting;
mod effort;
mod keep_warm;
mod manual;
mod release;
mod setup;
