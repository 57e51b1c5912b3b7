//! What a command is listed under, and whether it takes an argument.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    Inspect,
    Authority,
    Session,
    Extend,
    Daemon,
    SetUp,
}

impl Group {
    pub const ALL: [Self; 6] =
        [Self::Inspect, Self::Authority, Self::Session, Self::Extend, Self::Daemon, Self::SetUp];

    pub fn title(self) -> &'static str {
        match self {
            Self::Inspect => "Inspect",
            Self::Authority => "Authority",
            Self::Session => "Session",
            Self::Extend => "Extend",
            Self::Daemon => "Daemon",
            Self::SetUp => "Set up",
        }
    }
}

/// With how it is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    Nothing,
    Optional(&'static str),
    Needed(&'static str),
}

impl Argument {
    pub fn admits(self, given: &str) -> bool {
        match self {
            Self::Nothing => given.is_empty(),
            Self::Optional(_) => true,
            Self::Needed(_) => !given.is_empty(),
        }
    }
}
