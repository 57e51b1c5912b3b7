//! Keeps any one result from flooding the model's context.

/// The most bytes of a result, and of one of its lines, that the model is shown at once.
pub const MAX_RESULT: usize = 32 << 10;
pub const MAX_LINE: usize = 2_000;
/// `read_file` reads a long result under this prefix and its operation.
pub const RECALL_PREFIX: &str = "result:";

/// A tool that pages by itself adds line numbers and notes to what it shows.
const MARGIN: usize = 200;

/// The start and end of `text`, or `None` if it can be shown whole.
pub fn of(text: &str, operation: &str) -> Option<String> {
    let fits = |line: &str| line.len() <= MAX_LINE + MARGIN;
    if text.len() <= MAX_RESULT + MAX_LINE + MARGIN && text.lines().all(fits) {
        return None;
    }
    let cut = |line: &str| match line.floor_char_boundary(MAX_LINE) {
        _ if fits(line) => format!("{line}\n"),
        end => format!("{} [+{} bytes]\n", &line[..end], line.len() - end),
    };
    let within = |lines: &mut dyn Iterator<Item = &str>, budget: usize| {
        let mut taken = Vec::new();
        let mut used = 0;
        while used < budget
            && let Some(line) = lines.next().map(cut)
        {
            used += line.len();
            taken.push(line);
        }
        taken
    };
    let mut lines = text.lines();
    // Errors and summaries come last, so the end gets the larger share.
    let start = within(&mut lines, MAX_RESULT / 4).concat();
    let end: String = within(&mut lines.by_ref().rev(), MAX_RESULT / 2).into_iter().rev().collect();
    let gap = match lines.count() {
        0 => String::new(),
        left_out => format!("[{left_out} lines left out]\n"),
    };
    Some(format!(
        "{start}{gap}{end}[Shortened from {} bytes. For all of it, use read_file or grep with the path \
         {RECALL_PREFIX}{operation}]",
        text.len()
    ))
}
