//! How often a failed request is sent again, and after how long.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use super::{ProviderError, Retry};

const ATTEMPTS: u32 = 5;
/// With the waits between them, about five minutes.
const PATIENT_ATTEMPTS: u32 = 12;
/// A server that is not there seldom appears while a person waits.
const CONNECT_ATTEMPTS: u32 = 2;
const LONGEST_BACKOFF: Duration = Duration::from_mins(1);
/// Of all the waits for one request.
const LONGEST_WAIT: Duration = Duration::from_mins(10);

/// The wait before the next attempt and the number allowed, if another is worth making.
pub(super) fn plan(
    error: &ProviderError,
    failures: u32,
    first_wait: Duration,
    waited: Duration,
) -> Option<(Duration, u32)> {
    let (asked, allowed) = match *error {
        ProviderError::Busy { retry: Retry::Patiently, retry_after, .. } => {
            (retry_after, PATIENT_ATTEMPTS)
        }
        ProviderError::Busy { retry: Retry::Briefly, retry_after, .. } => (retry_after, ATTEMPTS),
        ProviderError::BrokenStream { .. } => (None, ATTEMPTS),
        ProviderError::Unreachable { .. } => (None, CONNECT_ATTEMPTS),
        _ => return None,
    };
    // Jitter keeps sessions that failed together from returning together.
    let jitter = 1.0 + f64::from(RandomState::new().hash_one(failures) as u8) / 1024.0;
    let backoff = first_wait.saturating_mul(2u32.saturating_pow(failures - 1));
    let backoff = backoff.min(LONGEST_BACKOFF).mul_f64(jitter);
    let wait = match asked {
        Some(Duration::ZERO) => Duration::ZERO,
        // A short delay that has failed twice would use up the attempts within seconds.
        Some(asked) if failures > 2 => asked.max(backoff),
        asked => asked.unwrap_or(backoff),
    };
    (failures < allowed && waited.saturating_add(wait) <= LONGEST_WAIT).then_some((wait, allowed))
}
