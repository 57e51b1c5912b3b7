fn main() {
    vouchsafe::sandbox::run_holder_if_asked();
}
