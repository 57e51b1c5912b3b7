//! What an editor attaches to a prompt. It is as trusted as the file that it is said to be from.

use vouchsafe_common::cancel::Cancel;
use vouchsafe_policy::{Action, Verdict};

use super::call::file_label;
use super::{Broker, JournalError, Labelled, Refusal, Url, lock};
use crate::history::Label;

pub struct Mention {
    pub uri: String,
    /// A link has none, and is not followed.
    pub text: Option<String>,
}

impl Broker {
    pub(crate) fn attach_mention(
        &self,
        Mention { uri, text }: Mention,
        cancel: &Cancel,
    ) -> Result<(), JournalError> {
        let Some(text) = text else {
            let label = Label::trusted("a link from the editor");
            return self.attach(Labelled::new(format!("<{uri}> was not opened."), label), cancel);
        };
        let call = self.call(self.next_operation(), "attach", uri.clone(), cancel);
        let url = Url::parse(&uri).ok().filter(|it| it.scheme() == "file");
        let path = url.and_then(|it| it.to_file_path().ok()).filter(|it| it.is_file());
        let mut label = match path.and_then(|it| call.find(it.to_str()?).ok()) {
            Some((facts, _)) => {
                let decision = self.prospect(Action::Read(facts.clone()));
                if decision.verdict == Verdict::Deny {
                    let why = format!("Not attached: rule `{}` denies reading it.", decision.rule);
                    return call.finish(Err(Refusal::Denied(why)));
                }
                let mut label = file_label(&facts, self.sources_of_file(&facts.path));
                label.origin = format!("the editor's copy of {}", label.origin);
                label
            }
            None => Label::untrusted("a resource that the editor embedded"),
        };
        label.untrusted.append(&mut lock(&call.quoted));
        let text = format!("<{uri}>\n{}", vouchsafe_common::text::as_text(text.as_bytes()));
        self.attach(Labelled::new(text, label), cancel)
    }
}
