//! Nothing of the person's is reverted, lost or blamed on a command.

mod changes;
mod gate;
