//! What to say when git could not finish, whether the supervisor saw that or a later command did.

pub fn operation_withdrawn(repository: &str) -> String {
    format!(
        "Git did not finish, so the files, the index and the refs of {repository} are as they were."
    )
}

pub fn checkout_withdrawn(repository: &str) -> String {
    format!(
        "Git could not finish a checkout in {repository}, so the files and the index are as they were \
         before that checkout."
    )
}

pub fn not_withdrawn(file: &str) -> String {
    format!("{file} was changed after git wrote it, so it stays, with git's change in it.")
}

pub fn edits_put_aside(repository: &str) -> String {
    format!(
        "Git did not finish in {repository}, and not all of it was taken back. Edits that it had put aside \
         are in `git stash list`, or come there with `git merge --quit` or `git rebase --quit`."
    )
}
