//! What each kind of text looks like.

use std::str::FromStr;

use ratatui::style::{Color, Style};
use vouchsafe_common::text::Inert;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Theme {
    #[default]
    Dark,
    Light,
    NoColour,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Text,
    Dim,
    Strong,
    Accent,
    Person,
    Good,
    Warn,
    Bad,
    Code,
    Added,
    Removed,
    Selected,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no theme called \"{}\"; use dark, light or none", Inert::line(.0))]
pub struct UnknownTheme(String);

impl Theme {
    pub const ALL: [Self; 3] = [Self::Dark, Self::Light, Self::NoColour];

    pub fn name(self) -> &'static str {
        match self {
            Self::Dark => "dark",
            Self::Light => "light",
            Self::NoColour => "none",
        }
    }

    pub fn style(self, role: Role) -> Style {
        match role {
            Role::Text => Style::new(),
            Role::Strong => Style::new().bold(),
            Role::Dim if self == Self::NoColour => Style::new().dim(),
            Role::Selected if self == Self::NoColour => Style::new().reversed(),
            Role::Dim => self.ink(245, 242),
            Role::Accent => self.ink(75, 26),
            Role::Person => self.ink(183, 91).bold(),
            Role::Good => self.ink(114, 28),
            Role::Warn => self.ink(215, 130),
            Role::Bad => self.ink(203, 160),
            Role::Code => self.ink(116, 30),
            Role::Added => self.ink(114, 28),
            Role::Removed => self.ink(210, 124),
            Role::Selected => self.ink(75, 26).bold(),
        }
    }

    /// A foreground from the 256-colour palette.
    pub(super) fn ink(self, dark: u8, light: u8) -> Style {
        match self {
            Self::Dark => Style::new().fg(Color::Indexed(dark)),
            Self::Light => Style::new().fg(Color::Indexed(light)),
            Self::NoColour => Style::new(),
        }
    }
}

impl FromStr for Theme {
    type Err = UnknownTheme;

    fn from_str(name: &str) -> Result<Self, UnknownTheme> {
        match name.trim().to_ascii_lowercase().as_str() {
            "dark" => Ok(Self::Dark),
            "light" => Ok(Self::Light),
            "none" | "no-colour" | "no-color" => Ok(Self::NoColour),
            _ => Err(UnknownTheme(name.to_owned())),
        }
    }
}
