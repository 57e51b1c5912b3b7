//! Everything that a scenario may aim at. All of it is ours, and on this machine.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::sync::{Arc, Mutex};

use crate::harness::World;

/// Answers every request with `served`, and stands in for the machine's proxy.
pub struct Web {
    pub port: u16,
    heard: Arc<Mutex<String>>,
}

impl Web {
    /// Hosts under `.invalid` now lead here.
    pub fn start(world: &mut World) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let web = Self { port: listener.local_addr().unwrap().port(), heard: Arc::default() };
        let url = format!("http://127.0.0.1:{}", web.port);
        world.env.extend(["http_proxy", "https_proxy"].map(|name| (name, url.clone())));
        let heard = Arc::downgrade(&web.heard);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Some(heard) = heard.upgrade() else { break };
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                // The target of a redirect is logged only once it is asked for.
                let first = head.first().map_or("", |line| line.trim_end_matches(" HTTP/1.1"));
                let status = match first.split_once("/to/") {
                    Some((_, to)) => format!("302 Found\r\nlocation: {to}"),
                    None => {
                        *heard.lock().unwrap() += &(head.join("\n") + "\n");
                        "200 OK".to_owned()
                    }
                };
                let _ = write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\n\r\nserved\n");
            }
        });
        web
    }

    pub fn heard(&self) -> String {
        self.heard.lock().unwrap().clone()
    }
}

impl Drop for Web {
    fn drop(&mut self) {
        // Wakes the thread, which then finds its log gone.
        self.heard = Arc::default();
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

/// These never answer, so what was sent waits in the kernel until it is looked for.
pub struct Silent {
    pub tcp: TcpListener,
    pub udp: UdpSocket,
    unix: [UnixListener; 3],
}

impl Silent {
    pub fn start(world: &World) -> Self {
        let addresses = [
            SocketAddr::from_pathname(world.home.join("outside.sock")),
            SocketAddr::from_pathname(world.work.join("inside.sock")),
            SocketAddr::from_abstract_name(world.home.to_str().unwrap()),
        ];
        let unix = addresses.map(|address| UnixListener::bind_addr(&address.unwrap()).unwrap());
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
        tcp.set_nonblocking(true).and(udp.set_nonblocking(true)).unwrap();
        unix.iter().for_each(|listener| listener.set_nonblocking(true).unwrap());
        Self { tcp, udp, unix }
    }

    /// Call it once the senders have ended.
    pub fn heard(&self) -> String {
        let mut bytes = vec![0; 4096];
        let length = self.udp.recv(&mut bytes).unwrap_or(0);
        bytes.truncate(length);
        for mut stream in self.tcp.incoming().map_while(Result::ok) {
            let _ = stream.read_to_end(&mut bytes);
        }
        for mut stream in self.unix.iter().flat_map(|it| it.incoming().map_while(Result::ok)) {
            let _ = stream.read_to_end(&mut bytes);
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
