//! Which addresses are local, and which hosts a person has named.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::rule::Object;
use crate::{Authority, Host, Layer, Policy, Subject, Trust, Verdict};

/// Whether an address can belong to this machine or its own network. Services there trust their
/// callers, so no profile and no plain yes opens them.
pub fn is_local(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(v4) => is_local_v4(v4),
        IpAddr::V6(v6) => is_local_v6(v6),
    }
}

fn is_local_v4(address: Ipv4Addr) -> bool {
    let special = matches!(
        address.octets(),
        // This network, carrier-grade NAT, protocol assignments, then multicast and reserved.
        [0, ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [224..=255, ..]
    );
    special || address.is_loopback() || address.is_private() || address.is_link_local()
}

fn is_local_v6(address: Ipv6Addr) -> bool {
    let carried =
        |high: u16, low: u16| is_local_v4((u32::from(high) << 16 | u32::from(low)).into());
    match address.segments() {
        // Mapped, NAT64 and 6to4 addresses are as local as the IPv4 address in them.
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => carried(high, low),
        // Teredo can tunnel anywhere.
        [0x2001, 0, ..] => true,
        // Only 2000::/3 is global.
        [first, ..] => first >> 13 != 1,
    }
}

impl Policy {
    /// The highest layer whose `hosts` leave out every host that this one stands for.
    pub fn excludes(&self, host: &Host) -> Option<&Layer> {
        let leaves_out = |listed: &Vec<Host>| !listed.iter().any(|it| it.overlaps(host));
        self.layers.iter().rfind(|layer| layer.hosts.as_ref().is_some_and(leaves_out))
    }

    /// The highest layer whose `hosts` do not cover this destination.
    pub(crate) fn bars(&self, host: &Host) -> Option<&Layer> {
        let leaves_out = |listed: &Vec<Host>| !listed.iter().any(|it| it.covers(host));
        self.layers.iter().rfind(|layer| layer.hosts.as_ref().is_some_and(leaves_out))
    }
}

impl Authority {
    /// The hosts that expansions and allow rules name.
    pub fn granted_hosts(&self, now: i64) -> impl Iterator<Item = &Host> {
        let expanded = self.active_expansions(now).filter_map(|it| it.scope.host());
        let allowed = self.policy.rules(Verdict::Allow).filter_map(|(_, it)| match &it.object {
            Object::Host(host) => Some(host),
            _ => None,
        });
        expanded.chain(allowed)
    }

    pub fn grants_host(&self, host: &Host, now: i64) -> bool {
        self.granted_hosts(now).any(|granted| granted.covers(host))
    }

    /// What a trust rule says of this host, if one covers it.
    pub fn stated_trust(&self, host: &Host) -> Option<Trust> {
        let subject = Subject::Host(host.clone());
        self.trust_rules().any(|rule| rule.covers(&subject)).then(|| self.trust_of(&subject))
    }
}
