use vouchsafe_broker::Broker;
use vouchsafe_broker::record::{Log, Record};

fn through_the_broker(broker: &Broker) {
    broker.log();
}

fn through_a_log(log: &mut Log, grant: Record) {
    log.append(grant, &[]);
}

fn main() {}
