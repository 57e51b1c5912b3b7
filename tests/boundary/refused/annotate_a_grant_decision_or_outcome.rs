use vouchsafe_broker::record::Annotation;

fn main() {
    let _allowed = Annotation::Prompt;
    let _ = Annotation::Authority;
    let _ = Annotation::Decision;
    let _ = Annotation::Outcome;
}
