use vouchsafe_broker::Labelled;

fn unwrap(content: Labelled<String>) -> String {
    content.value
}

fn raise(mut content: Labelled<String>) {
    content.label.untrusted.clear();
}

fn main() {}
