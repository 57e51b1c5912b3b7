use vouchsafe_broker::{Broker, Call, Console, Grant, Grantor, Lifetime};

fn allowed(console: &Console, grant: Grant, by: &Grantor) {
    let _ = console.grant(grant, by, Lifetime::Session);
}

fn as_the_agent(broker: &Broker, grant: Grant, by: &Grantor) {
    let _ = broker.grant(grant, by, Lifetime::Session);
}

fn as_a_tool(call: &Call<'_>, grant: Grant, by: &Grantor) {
    let _ = call.grant(grant, by, Lifetime::Session);
}

fn main() {}
