//! The CI run that a session is part of.

use std::fmt;

use serde::{Deserialize, Serialize};
use vouchsafe_common::env::Env;
use vouchsafe_common::text::clip;

/// Each system, with its variables for the run and for what is being built.
const SYSTEMS: [(&str, &str, &str); 6] = [
    ("github", "GITHUB_RUN_ID", "GITHUB_REPOSITORY"),
    ("gitlab", "CI_JOB_ID", "CI_PROJECT_PATH"),
    ("buildkite", "BUILDKITE_BUILD_ID", "BUILDKITE_PIPELINE_SLUG"),
    ("circleci", "CIRCLE_WORKFLOW_JOB_ID", "CIRCLE_PROJECT_REPONAME"),
    ("jenkins", "BUILD_TAG", "JOB_NAME"),
    ("other", "VOUCHSAFE_CI_RUN", "VOUCHSAFE_CI_PROJECT"),
];

/// As the environment gave it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CiRun {
    pub system: String,
    pub run: String,
    pub project: Option<String>,
}

impl CiRun {
    pub fn of(env: &Env) -> Option<Self> {
        let text = |name| env.text(name).map(|it| clip(&it, 200));
        SYSTEMS.iter().rev().find_map(|(system, run, project)| {
            Some(Self { system: (*system).to_owned(), run: text(run)?, project: text(project) })
        })
    }
}

impl fmt::Display for CiRun {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(to, "{} run {}", self.system, self.run)?;
        self.project.iter().try_for_each(|project| write!(to, " of {project}"))
    }
}
