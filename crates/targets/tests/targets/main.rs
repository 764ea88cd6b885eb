mod api;
mod asyncssh;
mod csv;
mod openssh;
mod proxy;
mod sftp;
mod styles;
