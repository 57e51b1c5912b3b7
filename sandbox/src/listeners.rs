//! Reads the kernel's tables of TCP sockets.

/// For IPv4 and IPv6. Each shows the network namespace of the process that opens it.
pub const TABLES: [&str; 2] = ["/proc/self/net/tcp", "/proc/self/net/tcp6"];

pub struct Listener<'a> {
    pub port: u16,
    pub inode: &'a str,
}

/// The socket in this row of a table, if it listens.
pub fn listener(row: &str) -> Option<Listener<'_>> {
    const LISTENING: &str = "0A";
    let fields: Vec<_> = row.split_whitespace().collect();
    let [_, local, _, LISTENING, _, _, _, _, _, inode, ..] = fields[..] else { return None };
    let port = u16::from_str_radix(local.rsplit_once(':')?.1, 16).ok()?;
    Some(Listener { port, inode })
}
