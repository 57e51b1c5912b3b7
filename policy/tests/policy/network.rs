use super::*;

const FULL: Change = Change::Profile(Profile::FullAccess);

fn resolved(host: &str, address: &str) -> Action {
    let address = Some(address.parse().unwrap());
    Action::Net(NetFacts { address, ..NetFacts::by_name(host.parse().unwrap()) })
}

#[test]
fn local_addresses_are_denied_in_every_form_and_their_neighbours_are_not() {
    let full = authority("allow = ['net:a.example']", &[FULL]);
    let local = "0.0.0.0 127.9.9.9 10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 169.254.169.254 \
        100.64.0.1 192.0.0.192 224.0.0.1 255.255.255.255 :: ::1 fe80::1 fc00::1 fd00:ec2::254 fec0::1 \
        ff02::1 ::ffff:10.0.0.1 ::127.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::169.254.169.254 \
        64:ff9b:1::1 2002:c0a8:101:: 2001::1";
    let public = "172.32.0.1 100.128.0.1 203.0.113.1 2001:db8::1 ::ffff:203.0.113.1 \
        64:ff9b::203.0.113.1 2002:cb00:7101::";
    for (addresses, expected) in [(local, "deny local-address"), (public, "allow net:a.example")] {
        for address in addresses.split(' ') {
            assert_eq!(ruling(&full, resolved("a.example:80", address)), expected, "{address}");
        }
    }
}

#[test]
fn only_a_grant_that_names_a_local_address_opens_it() {
    let with = |scope, action| ruling(&authority("", &[FULL, grant(scope)]), action);
    let database = || resolved("db.example:5432", "10.0.0.5");
    assert_eq!(with("net:10.0.0.5:5432", database()), "allow network");
    for scope in ["net:db.example", "net:10.0.0.5:80", "net:*.0.0.5", "net:localhost"] {
        assert_eq!(with(scope, database()), "deny local-address", "{scope}");
    }
    for host in ["localhost:5", "127.0.0.1:5", "[::1]:5", "[::ffff:127.0.0.1]:5"] {
        assert_eq!(with("net:localhost:5", net(host)), "allow net:localhost:5");
        assert_eq!(with("net:localhost:6", net(host)), "deny local-address");
    }
    assert_eq!(with("net:localhost", net("127.0.0.2:5")), "deny local-address");
    assert_eq!(with("net:127.0.0.1", resolved("localhost:5", "::1")), "deny local-address");
}

#[test]
fn a_rule_against_an_address_holds_for_a_name_that_leads_there() {
    let denying = authority("deny = ['net:203.0.113.1']", &[FULL]);
    assert_eq!(ruling(&denying, resolved("a.example:80", "203.0.113.1")), "deny net:203.0.113.1");
    assert_eq!(ruling(&denying, resolved("a.example:80", "203.0.113.2")), "allow network");
}
