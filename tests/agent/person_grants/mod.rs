//! Only a person grants.

mod authority;
mod ceiling;
mod daemon;
mod outside;
mod policy;
mod presets;
mod side;
mod terminal;
mod vouches;
