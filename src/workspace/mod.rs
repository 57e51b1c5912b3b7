//! The index of the tree and the guards around a command.
