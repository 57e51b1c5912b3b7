//! Answers a command's lookups with made-up addresses, by which a later connection's host is known.
//!
//! No query leaves the machine: a lookup is itself a way out, so the real one waits for a decision.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Mutex;

use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use vouchsafe_common::sync::lock;
use vouchsafe_policy::Host;

use super::Router;

/// RFC 2544 sets this range aside for tests, so no real host has one.
const FIRST: u32 = Ipv4Addr::new(198, 18, 0, 1).to_bits();
const MAX_NAMES: usize = 10_000;
const LASTS_SECONDS: u32 = 60;

/// The name at each position has the address that far from the first.
#[derive(Default)]
pub struct Names(Mutex<Vec<Host>>);

impl Names {
    fn address_of(&self, name: &str, router: &Router) -> Option<Ipv4Addr> {
        // One word names this machine, or one on its own network.
        let is_plain = name.contains('.') && !name.contains(['*', ':']);
        let host = name.parse().ok().filter(|it| is_plain && router.may_reach(it))?;
        if name.ends_with(".localhost") {
            return Some(Ipv4Addr::LOCALHOST);
        }
        let names = &mut *lock(&self.0);
        let at = names.iter().position(|known| *known == host).unwrap_or(names.len());
        if at == names.len() && at < MAX_NAMES {
            names.push(host);
        }
        (at < MAX_NAMES).then(|| Ipv4Addr::from_bits(FIRST + at as u32))
    }

    /// Where a connection to this address was meant to go.
    pub(super) fn host_at(&self, to: SocketAddr) -> Host {
        let named = match to.ip() {
            address if address.is_loopback() => Some(Host::localhost(to.port())),
            IpAddr::V4(address) => {
                lock(&self.0).get(address.to_bits().wrapping_sub(FIRST) as usize).cloned()
            }
            IpAddr::V6(_) => None,
        };
        named.unwrap_or_else(|| Host::at(to.ip(), None)).or_at_port(to.port())
    }

    pub(super) fn answer(&self, query: &[u8], router: &Router) -> Option<Vec<u8>> {
        let query = Packet::parse(query).ok()?;
        let [question] = &query.questions[..] else { return None };
        let mut reply = Packet::new_reply(query.id());
        reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
        reply.questions.push(question.clone());
        match self.address_of(&question.qname.to_string(), router) {
            Some(address) if question.qtype == QTYPE::TYPE(TYPE::A) => {
                let address = RData::A(address.into());
                reply.answers.push(ResourceRecord::new(
                    question.qname.clone(),
                    CLASS::IN,
                    LASTS_SECONDS,
                    address,
                ));
            }
            Some(_) => {}
            None => *reply.rcode_mut() = RCODE::NameError,
        }
        reply.build_bytes_vec().ok()
    }

    /// Over TCP, each message follows its length.
    pub(super) async fn serve(&self, mut near: TcpStream, router: &Router) -> io::Result<()> {
        loop {
            let mut query = vec![0; near.read_u16().await?.into()];
            near.read_exact(&mut query).await?;
            let Some(reply) = self.answer(&query, router) else { return Ok(()) };
            near.write_all(&[&(reply.len() as u16).to_be_bytes(), &reply[..]].concat()).await?;
        }
    }
}
