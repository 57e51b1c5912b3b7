use vouchsafe_policy::{AbsPath, Ground};

pub fn ground() -> Ground {
    let [workspace, home, own] = ["/w", "/h", "/h/own"].map(|it| AbsPath::new(it).unwrap());
    Ground { workspace, home, own_directories: vec![own] }
}
