use vouchsafe::keyboard::Typed;
use vouchsafe_broker::record::Who;
use vouchsafe_broker::{Consent, Grantor};

fn main() {
    let _ = Typed(());
    let _ = Grantor(Who::Kept);
    let _ = Consent(Who::Kept);
}
