//! The interface's place at a session that runs in the daemon: joining, who has the input, and leaving.

use std::time::Instant;

use vouchsafe_common::text::count;

use super::app::{App, Exit, Started};
use super::draw::Role as Ink;
use super::mailbox::{Mail, Mailbox};
use super::models::Models;
use crate::daemon::{DaemonClient, Intent, Joined, Joining, Notice, Role, SeatStatus};
use crate::provider::Choice;
use crate::session::{Launch, SessionError};

pub struct Seat {
    pub client: DaemonClient,
    pub seat_status: SeatStatus,
    joining: Joining,
}

impl Seat {
    /// No event comes before [`Seat::listen`].
    pub fn take(
        launch: &Launch,
        flags: Choice,
        joining: Joining,
        models: &Models,
        mailbox: &Mailbox,
    ) -> Result<(Self, Started), SessionError> {
        let Joined { client, session, state, earlier, seat_status } =
            DaemonClient::join(launch, flags, joining.clone(), mailbox.post.sink())?;
        let mut seat = Self { client, seat_status, joining };
        if seat.needs_a_model()
            && let Err(refusal) = models.announce_move(&earlier)
        {
            seat.client.listen(drop);
            seat.client.leave(true);
            mailbox.take_all();
            return Err(refusal.into());
        }
        Ok((seat, (session, state, earlier)))
    }

    pub fn listen(mut self, mailbox: &Mailbox) -> Self {
        let post = mailbox.post.clone();
        self.client.listen(move |notice| post.send(Mail::Daemon(notice)));
        self
    }

    /// A live session goes on with the model that it has.
    pub fn needs_a_model(&self) -> bool {
        self.seat_status.model.is_none() && self.seat_status.role == Role::Owner
    }

    /// For the footer.
    pub fn badge(&self) -> (Ink, String) {
        let SeatStatus { role, clients, pinned, .. } = &self.seat_status;
        let (ink, mut badge) = match role {
            Role::Owner => (Ink::Dim, "attached".to_owned()),
            Role::Watcher => (Ink::Warn, "watching".to_owned()),
            Role::Observer => (Ink::Warn, "observing".to_owned()),
        };
        badge.extend((clients.len() > 1).then(|| format!(", {}", count(clients.len(), "client"))));
        badge.extend(pinned.then_some(", pinned"));
        (ink, badge)
    }
}

/// Whether this terminal stops being the one that drives its session.
pub fn takes_the_input(mail: &Mail) -> bool {
    match mail {
        Mail::Daemon(Notice::SeatStatus(seat_status)) => seat_status.role != Role::Owner,
        other => matches!(other, Mail::Daemon(_) | Mail::Terminate),
    }
}

impl App {
    /// Why this terminal cannot act on the session, if it cannot.
    pub fn lacks_input(&self) -> Option<String> {
        let seat_status = &self.seat.as_ref()?.seat_status;
        match (seat_status.role, seat_status.owner()) {
            (Role::Owner, _) => None,
            (Role::Observer, _) => Some("This terminal only observes.".to_owned()),
            (_, Some(it)) => Some(format!("{} has the input. /takeover takes it.", it.identity)),
            (_, None) => Some("Nobody has the input. /takeover takes it.".to_owned()),
        }
    }

    /// After the history has been shown.
    pub fn sit_down(&mut self) {
        let Some(seat_status) = self.seat.as_ref().map(|seat| seat.seat_status.clone()) else {
            return;
        };
        self.busy = None;
        self.follow(&seat_status);
        if seat_status.working {
            self.feed.resume_running();
        }
        if let Some(why) = self.lacks_input() {
            self.feed.note(Ink::Warn, &why);
        }
    }

    fn follow(&mut self, seat_status: &SeatStatus) {
        self.follow_model(seat_status.model.as_ref());
        if seat_status.working {
            self.busy.get_or_insert_with(Instant::now);
        }
    }

    pub fn notice(&mut self, notice: Notice) {
        match notice {
            Notice::SeatStatus(seat_status) => self.stand(seat_status),
            Notice::Closed(why) => {
                self.feed.note(Ink::Warn, &why);
                self.seat = None;
                self.exit = Exit::Now;
            }
            Notice::Lost(error) => (self.seat, self.exit) = (None, Exit::Failed(error)),
        }
    }

    fn stand(&mut self, now: SeatStatus) {
        let Some(seat) = &mut self.seat else { return };
        let before = std::mem::replace(&mut seat.seat_status, now.clone());
        let needs_a_model = seat.needs_a_model();
        self.follow(&now);
        if before.owner() == now.owner() {
            return;
        }
        match (before.role, self.lacks_input(), now.owner()) {
            (_, None, _) => {
                self.feed.note(Ink::Good, "This terminal has the input.");
                if needs_a_model {
                    self.use_model();
                }
            }
            (Role::Owner, _, Some(owner)) => {
                let said =
                    format!("{} took over the input. /takeover takes it back.", owner.identity);
                self.feed.note(Ink::Warn, &said);
                self.withdraw_ask();
                self.hand_back_queue();
            }
            (Role::Observer, ..) => {}
            (_, Some(why), _) => self.feed.note(Ink::Warn, &why),
        }
    }

    /// Goes to another session of the daemon. The one that is left goes on if it has work.
    pub fn change_seat(&mut self, launch: &Launch) -> Option<Result<Started, SessionError>> {
        let Joining { name, intent, .. } = self.seat.as_ref()?.joining.clone();
        let intent = if intent == Intent::Observe { intent } else { Intent::Join };
        let joining = Joining { name, intent, pin: false };
        let taken = Seat::take(launch, Choice::default(), joining, &self.models, &self.mailbox);
        Some(taken.map(|(seat, started)| {
            self.leave_seat(true);
            let is_stale = |mail: &Mail| matches!(mail, Mail::Session(_) | Mail::Daemon(_));
            let kept = self.mailbox.take_all().into_iter().filter(|mail| !is_stale(mail));
            kept.for_each(|mail| self.mailbox.post.send(mail));
            (self.ask, self.seat) = (None, Some(seat.listen(&self.mailbox)));
            started
        }))
    }

    /// Queued prompts go to the daemon, which runs them in turn.
    pub fn leave_seat(&mut self, release: bool) {
        if self.seat.is_none() {
            return;
        }
        let sent = self.hand_over_queue();
        // It shows that they have been passed on, and a lost daemon is past telling.
        let _ = self.session.settle();
        self.seat.take().into_iter().for_each(|seat| seat.client.leave(release));
        let goes_on = match (self.ask.as_ref().is_some_and(|it| it.is_about_a_call()), self.busy) {
            (true, _) => " The question waits for a person.",
            (false, Some(_)) => " The turn goes on.",
            (false, None) => "",
        };
        let queued =
            (sent > 0).then(|| format!(" Still to run: {}.", count(sent, "queued prompt")));
        self.feed.note(Ink::Dim, &format!("Detached.{goes_on}{}", queued.unwrap_or_default()));
    }
}
