//! A loopback proxy that cuts connections.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub struct Proxy {
    pub port: u16,
    connections: Arc<AtomicUsize>,
}

/// After how many bytes a connection is cut.
#[derive(Clone, Copy)]
pub enum Cut {
    Upload(u64),
    Download(u64),
}

impl Proxy {
    /// Each connection takes the next of `cuts`. Later ones are left alone.
    pub fn to(server_port: u16, cuts: Vec<Cut>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), connections: Arc::default() };
        let connections = proxy.connections.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let server = TcpStream::connect(("127.0.0.1", server_port)).unwrap();
                let (up, down) = match cuts.get(connections.fetch_add(1, Ordering::SeqCst)) {
                    Some(&Cut::Upload(bytes)) => (bytes, u64::MAX),
                    Some(&Cut::Download(bytes)) => (u64::MAX, bytes),
                    None => (u64::MAX, u64::MAX),
                };
                forward(client.try_clone().unwrap(), server.try_clone().unwrap(), up);
                forward(server, client, down);
            }
        });
        proxy
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }
}

fn forward(from: TcpStream, mut to: TcpStream, limit: u64) {
    to.set_nodelay(true).unwrap();
    std::thread::spawn(move || {
        let (mut source, mut buffer) = ((&from).take(limit), [0; 16384]);
        while let Ok(count @ 1..) = source.read(&mut buffer)
            && to.write_all(&buffer[..count]).is_ok()
        {}
        let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
    });
}
