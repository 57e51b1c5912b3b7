//! Questions for the editor, and the only place where its answers become authority.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::Sender;

use agent_client_protocol_schema::v1::{
    PermissionOption, PermissionOptionKind as Kind, RequestPermissionOutcome,
    RequestPermissionRequest, RequestPermissionResponse, ToolCall, ToolCallContent, ToolCallStatus,
    ToolCallUpdate, ToolCallUpdateFields,
};
use serde::Deserialize;
use serde_json::{Value, json};
use vouchsafe_broker::{Answer, Detail, Grantor, Lifetime, Offer, Question};
use vouchsafe_common::text::count;
use vouchsafe_policy::{AbsPath, Action, Trust};

use super::cards::{hunks, one_line, verbatim};
use super::updates::Updates;
use super::wire;
use crate::history::asked_in;

const NO: &str = "no";
const TRUST: &str = "trust";

/// `what` is the option that was chosen, for the journal.
#[expect(clippy::disallowed_methods, reason = "speaks for the editor's answer")]
pub fn by(what: &'static str) -> Grantor {
    Grantor::chosen_in_editor(what)
}

/// A question that is open.
pub struct Asked {
    request: u64,
    operation: String,
    about: About,
}

enum About {
    Trust(AbsPath),
    /// With each way to say yes, under its option's id.
    Call(Sender<Answer>, Vec<(&'static str, Offer)>),
}

pub enum Heard {
    /// The call has its answer.
    Answered,
    Trust(Trust, Grantor),
    /// It was cancelled, it failed, or it names an option that was not offered.
    Nothing,
}

impl Asked {
    pub fn about_trust(workspace: &AbsPath, updates: &mut Updates) -> Self {
        let operation = format!("{TRUST}-{}", jiff::Timestamp::now().as_millisecond());
        let title = one_line(&format!("Do you trust {workspace}?"));
        let note = "Either way the agent can read, edit, build and test here, in the sandbox.";
        updates.announce(ToolCall::new(operation.clone(), title.clone()));
        let fields = ToolCallUpdateFields::new().title(title).content(vec![note.into()]);
        let options = vec![
            PermissionOption::new(
                TRUST,
                "Yes: load its AGENTS.md and policy, and believe its files",
                Kind::AllowAlways,
            ),
            PermissionOption::new(NO, "No: treat what it says as untrusted", Kind::RejectOnce),
        ];
        Self::send(operation, About::Trust(workspace.clone()), fields, options, updates)
    }

    pub fn about_a_call(question: Question, to: Sender<Answer>, updates: &mut Updates) -> Self {
        let Question { operation, request, detail, decision, reason, notes, offers } = question;
        let tool = &request.tool;
        // What the broker resolved, which a link can make differ from what the model wrote.
        let (title, path) = match (&request.action, &detail) {
            (Action::Read(file), _) => (format!("Let {tool} read {}?", file.path), None),
            (Action::Write(file), _) => (format!("Write {}?", file.path), Some(&file.path)),
            (Action::Net(net), _) => (format!("Let {tool} connect to {}?", net.host), None),
            (Action::Credential(facts), _) => (format!("Use your {facts}?"), None),
            (_, Detail::Input(_)) => ("Send this to the job?".to_owned(), None),
            (Action::Command(_), _) => ("Run this command in the sandbox?".to_owned(), None),
            (Action::ExtensionProcess(process), _) => {
                (format!("Let {} run, confined?", process.name), None)
            }
            (Action::Proceed, _) => ("Go on with this?".to_owned(), None),
            (Action::Catalog { name }, _) => (format!("Use and pin these tools of {name}?"), None),
            (Action::Extension { name }, _) => (format!("Use the extension {name}?"), None),
            (other, _) => (format!("Allow this {}?", other.capability()), None),
        };
        let mut content: Vec<ToolCallContent> = match (&detail, path) {
            (Detail::Path, _) => Vec::new(),
            (Detail::Diff(diff), Some(path)) => hunks(path, diff),
            (Detail::Arguments { tool, json }, _) => vec![verbatim(tool), verbatim(json)],
            (Detail::Piped { line, input }, _) => vec![verbatim(input), verbatim(line)],
            (Detail::Diff(text) | Detail::Text(text) | Detail::Purpose(text), _)
            | (Detail::Plugin(text) | Detail::Call(text), _)
            | (Detail::Command(text) | Detail::Input(text) | Detail::Extension { text, .. }, _) => {
                vec![verbatim(text)]
            }
        };
        let why = [format!("Rule {}: {reason}.", decision.rule)].into_iter().chain(notes);
        content.push(verbatim(&why.collect::<Vec<_>>().join("\n")));
        let mut options = Vec::new();
        let mut offered = Vec::new();
        for offer in offers {
            let Some((id, meaning)) = option(&offer, tool) else { continue };
            let (kind, meaning) = match (&offer, &request.action) {
                (Offer::Once, Action::Catalog { .. }) => {
                    (Kind::AllowAlways, "Yes, in later sessions too, until they change".to_owned())
                }
                (Offer::Once | Offer::RestOfDirectory(_), _) => (Kind::AllowOnce, meaning),
                _ => (Kind::AllowAlways, meaning),
            };
            options.push(PermissionOption::new(id, one_line(&meaning), kind));
            offered.push((id, offer));
        }
        options.push(PermissionOption::new(NO, "No", Kind::RejectOnce));
        let title = vouchsafe_common::text::Inert::line(&asked_in(&operation, title)).to_string();
        updates.announce(ToolCall::new(operation.clone(), title.clone()));
        let fields = ToolCallUpdateFields::new().title(title).content(content);
        Self::send(operation, About::Call(to, offered), fields, options, updates)
    }

    fn send(
        operation: String,
        about: About,
        fields: ToolCallUpdateFields,
        options: Vec<PermissionOption>,
        updates: &Updates,
    ) -> Self {
        // Never used twice, so that a late answer cannot be taken for a later question's.
        static REQUESTS: AtomicU64 = AtomicU64::new(1);
        let id = REQUESTS.fetch_add(1, Ordering::Relaxed);
        let call = ToolCallUpdate::new(operation.clone(), fields.status(ToolCallStatus::Pending));
        let params = RequestPermissionRequest::new(updates.session.clone(), call, options);
        let method = "session/request_permission";
        wire::send(&json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}));
        Self { request: id, operation, about }
    }

    pub fn is(&self, id: &Value) -> bool {
        *id == self.request
    }

    pub fn is_about(&self, operation: &str) -> bool {
        self.operation == operation
    }

    /// Tells the editor that no answer is needed any more.
    pub fn withdraw(self) {
        let params = json!({"requestId": self.request});
        wire::send(&json!({"jsonrpc": "2.0", "method": "$/cancel_request", "params": params}));
    }

    pub fn hear(&self, result: &Value, updates: &mut Updates) -> Heard {
        let outcome = RequestPermissionResponse::deserialize(result).map(|it| it.outcome);
        let Ok(RequestPermissionOutcome::Selected(chosen)) = outcome else {
            return Heard::Nothing;
        };
        let chosen = &*chosen.option_id.0;
        match &self.about {
            About::Trust(workspace) if [TRUST, NO].contains(&chosen) => {
                let (trust, what) =
                    if chosen == NO { (Trust::Untrusted, NO) } else { (Trust::Trusted, TRUST) };
                let title = one_line(&format!("{workspace} is {trust}"));
                let done = ToolCallUpdateFields::new().title(title);
                updates.finish(&self.operation, ToolCallStatus::Completed, done);
                Heard::Trust(trust, by(what))
            }
            // The turn may have been interrupted meanwhile, and then nobody waits for the answer.
            About::Call(to, _) if chosen == NO => {
                drop(to.send(Answer::No { reason: None, by: by(NO) }));
                Heard::Answered
            }
            About::Call(to, offers)
                if let Some((id, offer)) = offers.iter().find(|(id, _)| *id == chosen) =>
            {
                let offer = offer.clone();
                let lifetime = Lifetime::Session;
                drop(to.send(Answer::Yes { offer, lifetime, by: by(id) }));
                Heard::Answered
            }
            _ => Heard::Nothing,
        }
    }
}

/// An offer's id and its meaning, unless it is not an editor's to take.
fn option(offer: &Offer, tool: &str) -> Option<(&'static str, String)> {
    Some(match offer {
        Offer::Once => ("once", "Yes, this once".to_owned()),
        Offer::AssistTool => {
            ("tool", format!("Yes, and let {tool} write within reach this session"))
        }
        Offer::AllowExtension(name) => {
            ("extension", format!("Yes, and allow all from {name} this session"))
        }
        Offer::AllowPrefixes(prefixes) => {
            ("prefix", format!("Yes, and this session run `{} …` unasked", prefixes.join(" …`, `")))
        }
        Offer::Vouch => {
            ("vouch", "Yes, and run it unasked this session, trusting its output".to_owned())
        }
        Offer::Approve => ("approve", "Yes, for this session or until it changes".to_owned()),
        Offer::Expand(scope) => ("grant", format!("Yes, and for this session grant {scope}")),
        Offer::TrustHost(host) => ("host", format!("Yes, and this session grant and trust {host}")),
        Offer::Endorse(sources) => {
            let sources = count(sources.len(), "source");
            ("endorse", format!("Yes, and endorse what was read from {sources}"))
        }
        Offer::RestOfDirectory(dir) => {
            ("directory", format!("Yes, and to this command's other changes in {dir}"))
        }
        Offer::EndorseText => return None,
    })
}
