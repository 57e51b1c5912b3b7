use vouchsafe_broker::{Permit, Read};

fn twice(permit: Permit<Read<'_>>) {
    let _ = permit.read();
    let _ = permit.read();
}

fn copy(permit: Permit<Read<'_>>) {
    let _ = permit.clone();
}

fn main() {}
