"""SFTP servers on asyncssh, each with one habit that servers in the field have. Run in the folder of the keys."""

import asyncio
import json
from typing import Any

import asyncssh
from asyncssh import kex_dh, sftp
from asyncssh.packet import String, UInt32

SETTINGS: dict[str, dict[str, Any]] = {
    "nist": {"kex_algs": ["ecdh-sha2-nistp384"]},
    "gcm": {"encryption_algs": ["aes128-gcm@openssh.com"]},
    "moduli": {"kex_algs": ["diffie-hellman-group-exchange-sha256", "diffie-hellman-group14-sha256"]},
    "usual": {},
}
send_packet = sftp.SFTPHandler.send_packet


def send_with_habits(self: Any, kind: int, packet_id: int | None, *parts: bytes) -> None:
    """Rewrites a status, by the name of the user who has signed in."""
    user = self._writer.get_extra_info("username")
    if kind == sftp.FXP_STATUS:
        packet = b"".join(parts)
        request, code = packet[:4], packet[4:8]
        if user == "no-language-tag":
            parts = (request, code, String("done"))
        elif user == "no-message":
            parts = (request, code)
        elif user == "code-10" and code == UInt32(sftp.FX_NO_SUCH_FILE):
            parts = (request, UInt32(10), packet[8:])
    send_packet(self, kind, packet_id, *parts)


class DropBox(asyncssh.SFTPServer):
    """Denies the steps that the user's name lists, as in `denied-stat-remove`."""

    def allow(self, step: str) -> None:
        if step in self.channel.get_extra_info("username").split("-"):
            raise asyncssh.SFTPPermissionDenied("not here")

    def stat(self, path: bytes) -> Any:
        self.allow("stat")
        return super().stat(path)

    def rename(self, oldpath: bytes, newpath: bytes) -> Any:
        self.allow("rename")
        return super().rename(oldpath, newpath)

    def remove(self, path: bytes) -> Any:
        self.allow("remove")
        return super().remove(path)


async def main() -> None:
    sftp.SFTPHandler.send_packet = send_with_habits
    # Group exchange then has no modulus above 2,048 bits to offer.
    kex_dh._dh_gex_groups = tuple(group for group in kex_dh._dh_gex_groups if group[0] <= 2048)
    ports = {}
    for name, settings in SETTINGS.items():
        server = await asyncssh.listen(
            "127.0.0.1",
            0,
            server_host_keys=["host_ed25519"],
            authorized_client_keys="user_ed25519.pub",
            sftp_factory=DropBox,
            **settings,
        )
        ports[name] = server.get_port()
    print(json.dumps(ports), flush=True)
    await asyncio.Event().wait()


asyncio.run(main())
