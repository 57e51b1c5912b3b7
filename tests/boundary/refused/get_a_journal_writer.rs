use vouchsafe_broker::journal::Writer;

fn main() {}
