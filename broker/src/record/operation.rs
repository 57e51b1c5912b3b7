//! The names that tie together the records of one request or call.

/// The operation of a reply's call, counted from 0.
pub fn call_operation(reply: &str, index: usize) -> String {
    format!("{reply}.{}", index + 1)
}

/// The reverse of [`call_operation`], if this is the operation of a reply's call.
pub fn call_of(operation: &str) -> Option<(&str, usize)> {
    let (reply, number) = operation.rsplit_once('.')?;
    Some((reply, number.parse::<usize>().ok()?.checked_sub(1)?))
}

/// An operation of a subagent's thread.
pub fn within_thread(thread: &str, operation: &str) -> String {
    format!("{thread}/{operation}")
}

/// The subagent whose operation this is.
pub fn thread_of(operation: &str) -> Option<&str> {
    operation.split_once("/op").map(|(thread, _)| thread).filter(|it| !it.contains('.'))
}

/// A question's title, with the subagent that asks it if there is one.
pub fn asked_in(operation: &str, title: String) -> String {
    match thread_of(operation) {
        Some(agent) => format!("Subagent {agent} asks: {title}"),
        None => title,
    }
}

const JOB: &str = ".job";

/// The operation of the job that a call started. Its one outcome is the job's end.
pub fn job_operation(call: &str) -> String {
    format!("{call}{JOB}")
}

/// Whether it is a job's own, or that of one of its connections or writes.
pub(crate) fn is_of_job(operation: &str) -> bool {
    operation.contains(JOB)
}

/// The operation of a run of an extension's program. Several can start at one sequence number.
pub fn process_operation(seq: u64, number: usize) -> String {
    format!("ext{seq}-{number}")
}

const PROCESSOR: &str = ".model";

/// The operation of the model request that a `process` call makes.
pub fn processor_operation(call: &str) -> String {
    format!("{call}{PROCESSOR}")
}

pub fn is_processor(operation: &str) -> bool {
    operation.ends_with(PROCESSOR)
}

const SUMMARISER: &str = ".summary";

/// The operation of the session's request `number`, if it asks for a summary.
pub fn summary_operation(number: u64) -> String {
    format!("op{number}{SUMMARISER}")
}

pub fn is_summary(operation: &str) -> bool {
    operation.ends_with(SUMMARISER)
}

const WARMER: &str = ".keepwarm";

/// The operation of the session's request `number`, if it only keeps the provider's cache alive.
pub fn warming_operation(number: u64) -> String {
    format!("op{number}{WARMER}")
}

pub fn is_warming(operation: &str) -> bool {
    operation.ends_with(WARMER)
}

/// Whether the request's reply is no message of the context.
pub fn is_aside(operation: &str) -> bool {
    is_processor(operation) || is_summary(operation) || is_warming(operation)
}

const CONNECTION: &str = ".net";
const WRITE: &str = ".write";

/// The operation of a call's decision on a host. It has no outcome: the call's lists those reached.
pub fn connection_operation(call: &str, number: usize) -> String {
    format!("{call}{CONNECTION}{number}")
}

/// The operation of a command's decision on one write. It has no outcome either.
pub fn write_operation(call: &str, number: usize) -> String {
    format!("{call}{WRITE}{number}")
}

/// The reverse of those two.
pub(crate) fn enclosing_call(operation: &str) -> Option<&str> {
    let unnumbered = operation.trim_end_matches(|c: char| c.is_ascii_digit());
    unnumbered.strip_suffix(CONNECTION).or(unnumbered.strip_suffix(WRITE))
}

/// The call that started a job, if this is the operation of that job's end.
pub fn starter_of_job(operation: &str) -> Option<&str> {
    operation.strip_suffix(JOB)
}
