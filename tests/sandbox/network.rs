use std::io::{Write, read_to_string};
use std::net::{SocketAddr, TcpListener, TcpStream};

use crate::harness::*;

#[test]
fn a_command_reaches_a_port_that_vouchsafe_offers() {
    for mut f in Fixture::each() {
        let socket = f.sandbox.tcp_socket(false).unwrap();
        rustix::net::bind(&socket, &SocketAddr::from(([127, 0, 0, 1], 0))).unwrap();
        rustix::net::listen(&socket, 1).unwrap();
        let listener = TcpListener::from(socket);
        let port = listener.local_addr().unwrap().port();
        f.plan.ports.push(port);
        f.succeeds(&python(&format!(
            "socket.create_connection(('127.0.0.1', {port})).send(b'hi')"
        )));
        assert_eq!(read_to_string(listener.accept().unwrap().0).unwrap(), "hi");
    }
}

#[test]
fn vouchsafe_reaches_a_commands_server() {
    for f in Fixture::each() {
        let (_running, output) = f.background(&python(
            "server = socket.create_server(('127.0.0.1', 0))
with open('port', 'w') as file: file.write(str(server.getsockname()[1]))
print(flush=True)
print(server.accept()[0].recv(2).decode())",
        ));
        let port = std::fs::read_to_string(f.work.join("port")).unwrap().parse().unwrap();
        let socket = f.sandbox.tcp_socket(false).unwrap();
        rustix::net::connect(&socket, &SocketAddr::from(([127, 0, 0, 1], port))).unwrap();
        TcpStream::from(socket).write_all(b"hi").unwrap();
        assert_eq!(read_to_string(output).unwrap(), "hi\n");
    }
}
