use vouchsafe_broker::{Permit, Read};

fn forge(effect: Read<'_>) -> Permit<Read<'_>> {
    Permit { effect }
}

fn main() {}
