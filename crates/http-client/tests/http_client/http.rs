use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use duebridge_http_client::{
    HttpTransport, Limits, Method, Request, Response, Tls, Transport, TransportError,
};
use flate2::Compression;
use flate2::write::GzEncoder;

use duebridge_testkit::script::assert_says;

/// Serves one connection on loopback, and gives the port.
pub fn serve<T: Send + 'static>(
    handle: impl FnOnce(TcpStream) -> T + Send + 'static,
) -> (u16, JoinHandle<T>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    (listener.local_addr().unwrap().port(), thread::spawn(move || handle(listener.accept().unwrap().0)))
}

pub fn read_head(stream: &mut impl Read) -> std::io::Result<String> {
    let (mut head, mut byte) = (String::new(), [0]);
    while !head.ends_with("\r\n\r\n") {
        stream.read_exact(&mut byte)?;
        head.push(byte[0].into());
    }
    Ok(head)
}

pub fn get(transport: &HttpTransport, url: &str) -> Result<Response, TransportError> {
    transport.call(&Request { method: Method::Get, url, headers: &[], body: &[] })
}

fn transport() -> HttpTransport {
    HttpTransport::with_variables(&Tls::default(), Limits { reply_bytes: 1000, ..Limits::DATA }, |_| None)
}

fn fetch(head: &str, body: &[u8]) -> Result<Response, TransportError> {
    get(&transport(), &address_of(head, body))
}

/// Of a server that gives this reply once.
fn address_of(head: &str, body: &[u8]) -> String {
    let reply = [format!("HTTP/1.1 {head}\r\n\r\n").as_bytes(), body].concat();
    let (port, _) = serve(move |mut stream| read_head(&mut stream).and_then(|_| stream.write_all(&reply)));
    format!("http://127.0.0.1:{port}/")
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_request_arrives_as_given_and_any_status_is_a_response() {
    let (port, server) = serve(|mut stream| {
        let (head, mut body) = (read_head(&mut stream).unwrap(), [0; 4]);
        stream.read_exact(&mut body).unwrap();
        stream
            .write_all(b"HTTP/1.1 307 Moved\r\nLocation: /elsewhere\r\nContent-Length: 2\r\n\r\nhi")
            .unwrap();
        (head, body)
    });
    let url = format!("http://127.0.0.1:{port}/a?$b=c%20d");
    let request = Request { method: Method::Post, url: &url, headers: &[("X-Key", "v")], body: b"rows" };
    let reply = transport().call(&request).unwrap();
    assert_eq!(
        (reply.status, reply.header("Location"), &reply.body[..]),
        (307, Some("/elsewhere"), &b"hi"[..])
    );
    let (head, body) = server.join().unwrap();
    assert_says(head, &["POST /a?$b=c%20d HTTP/1.1", "x-key: v", "content-length: 4"]);
    assert_eq!(&body, b"rows");
}

const PACKED: &str = "200 OK\r\nContent-Encoding: gzip";

#[test]
fn the_header_decides_whether_a_body_is_unpacked() {
    assert_eq!(fetch(PACKED, &gzip(b"{}")).unwrap().body, b"{}");
    assert_eq!(fetch("200 OK", &gzip(b"{}")).unwrap().body, gzip(b"{}"));
    assert!(fetch(PACKED, b"this is not packed").is_err());
}

#[test]
fn gzip_in_several_members_is_unpacked_whole_and_handed_on_as_it_came() {
    for members in [&["[1,2]"][..], &["[1", ",2]"], &["[1,", "22]"], &["[1]", "[1]"], &["[]", ""], &["", ""]]
    {
        let packed: Vec<u8> = members.iter().flat_map(|member| gzip(member.as_bytes())).collect();
        let reply = fetch(PACKED, &packed).unwrap();
        assert_eq!((reply.body, reply.gzip), (members.concat().into_bytes(), Some(packed)));
    }
    assert_eq!(fetch("200 OK", b"{}").unwrap().gzip, None);
}

#[test]
fn gzip_with_other_bytes_after_it_is_refused_even_if_they_end_in_its_size() {
    let packed = [&gzip(b"[1,2]")[..], b"more than a header", &5_u32.to_le_bytes()].concat();
    assert!(fetch(PACKED, &packed).is_err());
}

#[test]
fn a_body_that_is_cut_off_is_transient() {
    let packed = gzip(b"a body that is long enough");
    for (head, body) in [
        ("200 OK\r\nContent-Length: 10", &b"12345"[..]),
        ("200 OK\r\nTransfer-Encoding: chunked", b"5\r\n12345\r\n"),
        (PACKED, &packed[..packed.len() - 5]),
    ] {
        assert!(matches!(fetch(head, body), Err(TransportError::Transient(_))), "{head}");
    }
}

#[test]
fn the_size_limit_holds_before_and_after_unpacking() {
    assert_eq!(fetch("200 OK", &[b' '; 1000]).unwrap().body.len(), 1000);
    for (head, body) in [("200 OK", vec![b' '; 1001]), (PACKED, gzip(&[b' '; 20_000]))] {
        assert!(matches!(fetch(head, &body), Err(TransportError::TooLarge(_))));
    }
}

#[test]
fn silence_is_a_time_out() {
    let (port, _) = serve(|mut stream| stream.read_to_end(&mut Vec::new()));
    let transport =
        HttpTransport::new(&Tls::default(), Limits { call: Duration::from_millis(300), ..Limits::DATA });
    assert!(matches!(
        get(&transport, &format!("http://127.0.0.1:{port}/")),
        Err(TransportError::TimedOut(_))
    ));
}

#[test]
fn a_refusal_before_the_upload_gets_through_when_leave_is_asked_first() {
    let (port, _) = serve(|mut stream| {
        read_head(&mut stream).unwrap();
        stream.write_all(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n").unwrap();
        stream.shutdown(Shutdown::Write).unwrap();
        // Reads on, so that a slow machine cannot turn this into a reset.
        stream.read_to_end(&mut Vec::new())
    });
    let (url, headers) =
        (format!("http://127.0.0.1:{port}/"), [("Expect", "100-continue"), ("Connection", "close")]);
    let reply = transport().call(&Request {
        method: Method::Post,
        url: &url,
        headers: &headers,
        body: &[0; 100_000],
    });
    assert_eq!(reply.unwrap().status, 413);
}

#[test]
fn other_hosts_are_reached_through_the_proxy_and_loopback_is_not() {
    let answer = |mut stream: TcpStream| {
        let head = read_head(&mut stream).unwrap();
        if head.starts_with("CONNECT") {
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            read_head(&mut stream).unwrap();
        }
        stream.write_all(b"HTTP/1.1 204 OK\r\n\r\n").unwrap();
        head
    };
    let ((proxy_port, proxy), (port, direct)) = (serve(answer), serve(answer));
    let variable = |name: &str| (name == "HTTP_PROXY").then(|| format!("http://127.0.0.1:{proxy_port}"));
    let transport = HttpTransport::with_variables(&Tls::default(), Limits::DATA, variable);
    get(&transport, &format!("http://127.0.0.1:{port}/near")).unwrap();
    get(&transport, "http://sap.invalid/far").unwrap();
    assert_says(direct.join().unwrap(), &["GET /near"]);
    assert_says(proxy.join().unwrap(), &["sap.invalid"]);
}

#[test]
fn a_delete_can_carry_a_body() {
    let (port, server) = serve(|mut stream| {
        let (head, mut body) = (read_head(&mut stream).unwrap(), [0; 3]);
        stream.read_exact(&mut body).unwrap();
        stream.write_all(b"HTTP/1.1 204 OK\r\n\r\n").unwrap();
        (head, body)
    });
    let url = format!("http://127.0.0.1:{port}/");
    transport().call(&Request { method: Method::Delete, url: &url, headers: &[], body: b"[1]" }).unwrap();
    let (head, body) = server.join().unwrap();
    assert!(head.starts_with("DELETE /") && &body == b"[1]", "{head}");
}
