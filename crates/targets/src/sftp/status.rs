//! Status packets as servers really send them.
//!
//! The SFTP library ends the connection over a status that has no message, no language tag, or a code from a later
//! version of the protocol. OpenSSH's client takes all three, so they are rewritten on their way in.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

const STATUS: u8 = 101;
const MAX_PACKET: usize = 256 << 10;

pub(super) fn tolerant(
    channel: impl AsyncRead + AsyncWrite + Send + 'static,
) -> impl AsyncRead + AsyncWrite + Unpin + Send + 'static {
    let (from_server, to_server) = tokio::io::split(channel);
    let (rewritten, to_library) = tokio::io::duplex(64 << 10);
    tokio::spawn(forward(from_server, to_library));
    tokio::io::join(rewritten, to_server)
}

async fn forward(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> io::Result<()> {
    loop {
        let length = from.read_u32().await? as usize;
        if length > MAX_PACKET {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut packet = vec![0; length];
        from.read_exact(&mut packet).await?;
        let packet = standard_status(&packet).unwrap_or(packet);
        to.write_u32(packet.len() as u32).await?;
        to.write_all(&packet).await?;
    }
}

/// `None` for any other packet.
fn standard_status(packet: &[u8]) -> Option<Vec<u8>> {
    let (kind_and_id @ [STATUS, ..], rest) = packet.split_first_chunk::<5>()? else { return None };
    let (code, rest) = rest.split_first_chunk()?;
    let code: u32 = match u32::from_be_bytes(*code) {
        known @ 0..=8 => known,
        // "No such path" becomes "no such file", "write protected" a denied permission, and the rest a failure.
        10 => 2,
        12 => 3,
        _ => 4,
    };
    let message =
        rest.split_first_chunk().and_then(|(length, text)| text.get(..u32::from_be_bytes(*length) as usize));
    let message = String::from_utf8_lossy(message.unwrap_or_default());
    let length = (message.len() as u32).to_be_bytes();
    Some([&kind_and_id[..], &code.to_be_bytes(), &length, message.as_bytes(), &[0; 4]].concat())
}
