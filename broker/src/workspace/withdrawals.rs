//! What to say when git could not finish, whether the supervisor saw that or a later command did.

use vouchsafe_sandbox::write_gate::ledger::Withdrawal;

pub fn remark(withdrawal: Withdrawal, path: &str) -> String {
    match withdrawal {
        Withdrawal::Whole => format!(
            "Git did not finish, so the files, the index and the refs of {path} are as they were."
        ),
        Withdrawal::Checkout => format!(
            "Git could not finish a checkout in {path}, so the files and the index are as they were \
             before that checkout."
        ),
        Withdrawal::Settings => format!("The change to {path} was taken back."),
        Withdrawal::FileStays => {
            format!("{path} was changed after git wrote it, so it stays, with git's change in it.")
        }
        Withdrawal::LeftOut => format!(
            "The checkout in {path} lacks what was refused. Git is told to skip that, so no commit \
             deletes it. A person gets such a file with `git update-index --no-skip-worktree FILE` and \
             `git restore FILE`."
        ),
        Withdrawal::Incomplete => format!(
            "Git did not finish in {path}, and not all of it was taken back, since more has changed \
             there. Look at `git status` before you commit."
        ),
        Withdrawal::EditsPutAside => format!(
            "Git did not finish in {path}, and not all of it was taken back. Edits that it had put aside \
             are in `git stash list`, or come there with `git merge --quit` or `git rebase --quit`."
        ),
    }
}
