use vouchsafe_broker::Broker;
use vouchsafe_broker::record::Log;

fn swap(broker: &Broker, other: Log) {
    *broker.journal() = other;
}

fn main() {}
